"""The public record of a round. It goes to IPFS, and its CID to the chain."""

from typing import Literal, NamedTuple

from fedsense.privacy.groups import Group
from fedsense.round.edge_reports import EdgeReport
from fedsense.round.intake import Uploads
from fedsense.round.judge import Decision
from fedsense.rules.participation import Participation, Timing
from fedsense.rules.reputation import Roster
from fedsense.rules.verdicts import Verdict
from fedsense.wire.messages import Receipt
from fedsense.wire.records import Address, Cid, Digest, Record

# Room for the largest round many times over, for reading a report from a stranger.
LARGEST_REPORT_BYTES = 128 << 20


class Outcome(Record):
    decision: Decision
    model: Cid
    model_root: Digest
    histories: Digest | None
    # The new model's score on the reference data, in millionths.
    score: int | None


class Line(NamedTuple):
    """What a round meant for one receipt."""

    receipt: Receipt
    verdict: Verdict
    pay: int


class Report(Record):
    format: Literal[1] = 1
    task: int
    round: int
    track: int = 0
    # The report of the round before, or the spec.
    previous: Cid
    roster: Roster
    selected: tuple[Address, ...]
    receipts: tuple[Receipt, ...]
    # One for each receipt.
    timings: dict[Address, Timing] = {}
    groups: tuple[Group, ...] = ()
    edges: tuple[EdgeReport, ...] = ()
    outcome: Outcome
    sealed_histories: Cid | None
    # What the rules raised, if the task ends on this round because they cannot play it.
    failure: str | None = None

    @property
    def participation(self) -> Participation:
        return Participation.of(self.round, self.roster, self.timings)

    @property
    def uploads(self) -> Uploads:
        submissions = [receipt.submission for receipt in self.receipts]
        return Uploads(self.task, self.round, submissions, self.groups, self.edges)

    def lines(self) -> list[Line]:
        """In order of receipt, as they are settled on the chain."""
        judged = {
            member.address: (verdict, pay)
            for verdict in self.outcome.decision.verdicts
            for member, pay in zip(verdict.members, verdict.pay, strict=True)
        }
        return [Line(receipt, *judged[receipt.submission.author]) for receipt in self.receipts]
