"""The upload protocol of coalitions: each peer sends an anchor, in the clear, and no update."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from fedsense.round.contribution import Contribution
from fedsense.round.filter import CheckFilter, Filter
from fedsense.round.open import PlainUploads, Reader
from fedsense.round.report import Uploads
from fedsense.round.state import PublicState
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from fedsense.spec.published import TaskDefinition
from fedsense.topologies.coalitions.anchors import (
    ANCHOR_BYTES,
    Anchor,
    SigningScope,
    count_attestations,
    read_anchor,
)
from fedsense.topologies.coalitions.formation import neighbours
from fedsense.topologies.coalitions.options import CoalitionOptions
from fedsense.topologies.coalitions.witnesses import Witnesses, rings_in, rounds_in
from fedsense.wire.encryption import SealingKey


@dataclass(frozen=True, eq=False)
class Anchored(Contribution):
    """It has no update, so any other topology would find it unreadable."""

    anchor: Anchor | None = None


def anchored(author: str, rows: int, content: bytes) -> Anchored:
    return Anchored([Member(address=author, rows=rows)], Reason.UNREADABLE, read_anchor(content))


class AnchorUploads(PlainUploads):
    name: ClassVar[str] = "anchor"
    encrypted: ClassVar[bool] = False
    # There is no sum to challenge.
    opens_each_update: ClassVar[bool] = False

    def __init__(self, definition: TaskDefinition, options: CoalitionOptions) -> None:
        super().__init__(definition)
        self._options = options

    @property
    def upload_bytes(self) -> int:
        return ANCHOR_BYTES

    def wrap(self, inner: Filter) -> Filter:
        """The defence's checks run at the peers."""
        return CheckFilter([Witnesses(self._options)], inner.aggregator({}))

    def open(self, uploads: Uploads, read: Reader, key: SealingKey | None) -> list[Contribution]:
        return [anchored(each.author, each.rows, read(each.update)) for each in uploads.submissions]

    def public_measurements(
        self, uploads: Uploads, read: Reader, public_state: PublicState
    ) -> Sequence[MeasuredUpdate]:
        return self.measure(public_state, self.open(uploads, read, None))

    def measure(
        self, public_state: PublicState, contributions: Sequence[Contribution]
    ) -> list[MeasuredUpdate]:
        number, scope = rounds_in(public_state) + 1, SigningScope(self.definition)
        read = {each.name: _sound(each, number, scope) for each in contributions}
        anchors = {name: anchor for name, anchor in read.items() if isinstance(anchor, Anchor)}
        if number == 1:
            figures = {name: it.card.profile.figures() for name, it in anchors.items() if it.card}
        else:
            links = neighbours(rings_in(public_state), self._options.reach)
            figures = count_attestations(anchors, links, scope)
        exponents = dict.fromkeys(self.definition.sizes, 0)
        return [
            MeasuredUpdate(
                members=tuple(each.members),
                measurement=Measurement(fault=fault)
                if isinstance(fault := read[each.name], Reason)
                else Measurement(exponents=exponents, exact=figures[each.name]),
            )
            for each in sorted(contributions, key=lambda each: each.name)
        ]


def _sound(contribution: Contribution, number: int, scope: SigningScope) -> Anchor | Reason:
    anchor = contribution.anchor if isinstance(contribution, Anchored) else None
    if anchor is None:
        return Reason.UNREADABLE
    if not contribution.members[0].rows:
        return Reason.NO_ROWS
    if anchor.round != number:
        return Reason.WRONG_BASE
    sent = anchor.sent
    if sent and not (sent.author == contribution.name and sent.is_signed(scope, number)):
        return Reason.UNREADABLE
    return anchor
