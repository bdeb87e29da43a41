"""The default intake: each upload is one person's contribution."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from fedsense.codecs import packed_size
from fedsense.round.contribution import Contribution, open_submissions
from fedsense.round.intake import Finder, Reader, Uploads, Weigher
from fedsense.round.methods import Methods
from fedsense.round.report import Report
from fedsense.rules.checks import Finding, Tally
from fedsense.rules.verdicts import MeasuredUpdate, Member
from fedsense.wire.encryption import SEAL_BYTES, SealingKey
from fedsense.wire.layout import BUFFERS, COUNTERS, WEIGHTS, sent
from fedsense.wire.messages import Domain
from fedsense.wire.tensors import Tensors


class Singly:
    opens_singly: ClassVar[bool] = True
    takes_uploads: ClassVar[bool] = True

    def __init__(self, methods: Methods) -> None:
        self.methods = methods

    @cached_property
    def upload_bytes(self) -> int:
        return packed_size(self.methods.codec, self.methods.blueprint.sizes) + SEAL_BYTES

    @property
    def fewest(self) -> int:
        return self.methods.settings.min_updates

    def vet(self) -> None:
        pass

    def not_a_mean(self) -> str | None:
        """The method, if any, that makes the model's step more than a weighted mean of updates."""
        methods, settings = self.methods, self.methods.settings
        if sent(methods.blueprint.sizes).keys() - {WEIGHTS, BUFFERS, COUNTERS}:
            return f"the {settings.trainer.name} trainer, whose updates carry more than a change"
        if not methods.aggregator.linear:
            return f"the {settings.defence.name} defence, which does not add updates up"
        return None

    def parties(self, uploads: Uploads) -> list[tuple[Member, ...]]:
        return [(Member(address=each.author, rows=each.rows),) for each in uploads.submissions]

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        if report.groups or report.edges:
            yield "the report has masked groups or edges, and the task has none"

    def objects(self, uploads: Uploads) -> list[str]:
        return [each.update for each in uploads.submissions]

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]:
        return open_submissions(self.methods, uploads.submissions, read, key)

    def pool(
        self, round_number: int, selected: Sequence[str], singles: Sequence[Contribution]
    ) -> list[Contribution]:
        return list(singles)

    def findings(
        self, cases: Sequence[MeasuredUpdate], tallies: dict[str, Tally], find: Finder
    ) -> dict[str, Finding]:
        return find(cases, tallies)

    def weights(
        self, accepted: Sequence[MeasuredUpdate], weigh: Weigher
    ) -> dict[str, dict[str, int]]:
        return weigh(accepted)

    def remembered(self, histories: Tensors) -> Tensors:
        return histories
