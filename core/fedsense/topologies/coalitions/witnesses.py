"""The platform's part: it sees no model, and pays by what neighbours say of each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from fedsense.round.contribution import Contribution
from fedsense.round.intake import Reader, Uploads
from fedsense.round.methods import Methods
from fedsense.round.open import Singly
from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from fedsense.topologies.coalitions import Coalitions, coalitions_of
from fedsense.topologies.coalitions.anchors import (
    ANCHOR_BYTES,
    Anchor,
    Scope,
    read_anchor,
    testimony_about,
)
from fedsense.topologies.coalitions.formation import neighbours
from fedsense.topologies.coalitions.grid import Profile
from fedsense.wire.encryption import SealingKey

_COUNTED = "rounds"


@dataclass(frozen=True)
class Witnesses:
    """The only check. Its tally holds the coalitions, and the count of rounds."""

    name: ClassVar[str] = "coalitions"
    needs_reference: ClassVar[bool] = False

    coalitions: Coalitions

    def measure(self, context: RoundContext) -> Figures:
        return {}  # No update reaches the platform.

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        tally[_COUNTED] = tally.get(_COUNTED, 0) + 1
        if tally[_COUNTED] > 1:
            return [_by_testimony(case.measurement.exact) for case in cases]
        for number, walk in enumerate(self.coalitions.form(profiles_in(cases))):
            tally |= {f"{number}/{who}": place for place, who in enumerate(walk)}
        return [Finding()] * len(cases)


def profiles_in(cases: Sequence[MeasuredUpdate]) -> dict[str, Profile]:
    """From the cases or verdicts of the round that formed the coalitions."""
    return {
        case.name: Profile.from_figures(case.measurement.exact)
        for case in cases
        if case.measurement.fault is None
    }


def rounds_in(tallies: Mapping[str, Tally]) -> int:
    return tallies.get(Witnesses.name, {}).get(_COUNTED, 0)


def rings_in(tallies: Mapping[str, Tally]) -> list[list[str]]:
    rings: dict[int, list[str]] = defaultdict(list)
    for key, _ in sorted(tallies.get(Witnesses.name, {}).items(), key=lambda item: item[1]):
        if key != _COUNTED:
            number, _, who = key.partition("/")
            rings[int(number)].append(who)
    return [rings[number] for number in sorted(rings)]


def _by_testimony(figures: Mapping[str, int]) -> Finding:
    refusals = figures["witnesses"] - figures["vouched"]
    if figures["models"] > 1:
        return Finding(Reason.TWO_FACED)
    if not figures["witnesses"]:
        return Finding(Reason.UNWITNESSED, blame=False)
    if refusals > figures["vouched"]:
        # One neighbour's word is not enough to cost anyone reputation.
        return Finding(Reason.OUTVOTED, blame=refusals > 1)
    return Finding()


@dataclass(frozen=True, eq=False)
class Anchored(Contribution):
    """It has no update, so any round but an `AnchoredRound` finds it unreadable."""

    anchor: Anchor | None = None


class Anchors(Singly):
    """The intake. Anchors are not sealed, and there is no sum to challenge."""

    opens_singly: ClassVar[bool] = False

    @property
    def upload_bytes(self) -> int:
        return ANCHOR_BYTES

    def open(self, uploads: Uploads, read: Reader, key: SealingKey | None) -> list[Contribution]:
        return [anchored(each.author, each.rows, read(each.update)) for each in uploads.submissions]


def anchored(author: str, rows: int, content: bytes) -> Anchored:
    return Anchored([Member(address=author, rows=rows)], Reason.UNREADABLE, read_anchor(content))


def measure_anchors(
    methods: Methods,
    tallies: Mapping[str, Tally],
    contributions: Sequence[Contribution],
) -> list[MeasuredUpdate]:
    """It takes neither the task's key nor torch."""
    number, scope = rounds_in(tallies) + 1, Scope(methods.blueprint)
    read = {each.name: _sound(each, number, scope) for each in contributions}
    anchors = {name: anchor for name, anchor in read.items() if isinstance(anchor, Anchor)}
    if number == 1:
        figures = {name: it.card.profile.figures() for name, it in anchors.items() if it.card}
    else:
        links = neighbours(rings_in(tallies), coalitions_of(methods).reach)
        figures = testimony_about(anchors, links, scope)
    exponents = dict.fromkeys(methods.blueprint.sizes, 0)
    return [
        MeasuredUpdate(
            members=tuple(each.members),
            measurement=Measurement(fault=fault)
            if isinstance(fault := read[each.name], Reason)
            else Measurement(exponents=exponents, exact=figures[each.name]),
        )
        for each in sorted(contributions, key=lambda each: each.name)
    ]


def _sound(contribution: Contribution, number: int, scope: Scope) -> Anchor | Reason:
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
