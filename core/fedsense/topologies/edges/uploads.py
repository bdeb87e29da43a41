"""The upload protocol of a task with edges: the platform gets one signed sum from each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from fedsense.round.contribution import Contribution
from fedsense.round.edge_reports import EdgeReport, digest_of_submissions
from fedsense.round.open import PlainUploads, Reader
from fedsense.round.report import Report, Uploads
from fedsense.rules.aggregation import Sum
from fedsense.rules.verdicts import Reason, Verdict
from fedsense.topologies.edges.judge import numbered, worth_of
from fedsense.topologies.edges.messages import open_sum, sum_purpose
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain


@dataclass(frozen=True, eq=False)
class EdgeSum(Contribution):
    """An edge's people, whose updates the platform never sees."""

    verdicts: Sequence[Verdict]
    total: Sum

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], total: Sum) -> "EdgeSum":
        members = [member for verdict in verdicts for member in verdict.members]
        return cls(members, Reason.UNREADABLE, verdicts, total)


class EdgeUploads(PlainUploads):
    name: ClassVar[str] = "edge"
    # An edge could cost an honest coordinator its bond, by a wrong sum or by withholding an update.
    opens_each_update: ClassVar[bool] = False
    direct: ClassVar[bool] = False
    filter_caveat: ClassVar[str] = (
        "The filter compares updates only within an edge, so one file can be paid once at each."
    )

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        submissions = {each.submission.author: each.submission for each in report.receipts}
        if report.groups:
            yield "the report has masked groups, and the task has none"
        if sorted(who for each in report.edges for who in each.authors) != sorted(submissions):
            yield "the edges' reports do not cover each receipt once"
            return
        for each in report.edges:
            is_here = (each.task, each.round) == (report.task, report.round)
            judged = digest_of_submissions(submissions[who] for who in each.authors)
            if not (is_here and each.judged == judged and each.is_signed(domain)):
                yield f"edge {each.edge} did not sign that report, for this round and these updates"
        if report.failure is not None:
            return  # Its verdicts have no figures.
        signed = [each.verdicts for each in report.edges]
        due, worth = {update.name: update for update in numbered(signed)}, worth_of(signed)
        for verdict in report.outcome.decision.verdicts:
            is_measured = (
                verdict.name in due and verdict.measurement == due[verdict.name].measurement
            )
            if not is_measured or (verdict.accepted and verdict.worth != worth[verdict.name]):
                yield f"the figures of {verdict.name} are not those that its edge signed"

    def objects(self, uploads: Uploads) -> list[str]:
        return [each.sum for each in uploads.edges]

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]:
        return [self.open_sum(each, read(each.sum), key) for each in uploads.edges]

    def open_sum(self, report: EdgeReport, sealed_sum: bytes, key: SealingKey) -> EdgeSum:
        purpose = sum_purpose(report.task, report.round, report.edge)
        total = open_sum(sealed_sum, key, purpose, self.definition.sizes)
        return EdgeSum.of(report.verdicts, total)
