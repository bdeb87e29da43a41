"""Report: the public record of a round. It goes to IPFS, and its CID to the chain."""

from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from fedsense.round.edge_reports import EdgeReport
from fedsense.round.group_reports import GroupReport
from fedsense.round.state import ServerState
from fedsense.rules.checks import MethodState
from fedsense.rules.integers import to_millionths
from fedsense.rules.participation import Participation, Timing
from fedsense.rules.reputation import Roster
from fedsense.rules.verdicts import MeasuredUpdate, Verdict
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.records import Address, Cid, Digest, Record

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

# Room for the largest round many times over, for reading a report from a stranger.
LARGEST_REPORT_BYTES = 128 << 20


class Decision(Record):
    void: bool
    # In order of address.
    verdicts: tuple[Verdict, ...]
    # The public state after the round.
    tallies: dict[str, MethodState]

    @property
    def worth(self) -> dict[str, int]:
        return {verdict.name: verdict.worth for verdict in self.verdicts}


class Outcome(Record):
    decision: Decision
    model: Cid
    model_root: Digest
    # The hash of the private state.
    histories: Digest | None
    # The new model's score on the reference data, in millionths.
    score: int | None


class RoundResult(NamedTuple):
    outcome: Outcome
    state: ServerState
    # What this machine measured, for an audit to compare with the record.
    measured: Sequence[MeasuredUpdate]


def report(
    decision: Decision,
    before: ServerState,
    after: ServerState,
    measured: Sequence[MeasuredUpdate],
    reference: "Evaluator | None",
) -> RoundResult:
    state = before if decision.void else after
    model, private = state.model, state.packed_private
    outcome = Outcome(
        decision=decision,
        model=model.cid,
        model_root=model.tree.root,
        histories=sha256(private).hexdigest() if private else None,
        score=to_millionths(reference.score(model.floats)) if reference else None,
    )
    return RoundResult(outcome, state, measured)


class Uploads(NamedTuple):
    """All that came in for a round."""

    task: int
    round: int
    submissions: Sequence[Submission]
    groups: Sequence[GroupReport] = ()
    edges: Sequence[EdgeReport] = ()


class Line(NamedTuple):
    """What a round meant for one receipt."""

    receipt: Receipt
    verdict: Verdict
    pay: int


class Report(Record):
    """An outcome, with all that the round started from."""

    # Format 2 adds `removed`. A report that lists nobody there stays in format 1.
    format: Literal[1, 2] = 1
    task: int
    round: int
    # Part of the stored format, and always 0.
    track: int = 0
    # The report of the round before, or the spec.
    previous: Cid
    roster: Roster
    selected: tuple[Address, ...]
    receipts: tuple[Receipt, ...]
    # One for each receipt.
    timings: dict[Address, Timing] = {}
    # The stored format fixes one field for secure aggregation, and one for edges.
    groups: tuple[GroupReport, ...] = ()
    edges: tuple[EdgeReport, ...] = ()
    outcome: Outcome
    # The private state, encrypted to the task's key.
    sealed_histories: Cid | None
    # What the rules raised, if the task ends on this round because they cannot run it.
    failure: str | None = None
    # The members whom the operator has removed since the report before, in order of address.
    removed: tuple[Address, ...] = ()

    @model_validator(mode="after")
    def _is_of_its_format(self) -> Self:
        if self.format == 1 and self.removed:
            raise ValueError("it says that it has format 1, and holds keys of a later format")
        return self

    @model_serializer(mode="wrap")
    def _in_its_format(self, dump: SerializerFunctionWrapHandler) -> Any:
        fields = dump(self)
        if self.format == 1:
            fields.pop("removed", None)
        return fields

    def with_removed(self, removed: Sequence[str]) -> Self:
        return self.model_copy(update={"format": 2, "removed": tuple(removed)}) if removed else self

    @property
    def participation(self) -> Participation:
        return Participation.of(self.round, self.roster, self.selected, self.timings)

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
