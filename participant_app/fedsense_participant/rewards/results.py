"""How a participant is doing in a task: verdicts from the platform, totals from the contract."""

from typing import Any

from fedsense.api import AssignmentInfo, TaskInfo
from fedsense.rules.integers import ONE
from fedsense.rules.reputation import opinion
from fedsense.rules.verdicts import Reason
from fedsense.wire.records import Record
from fedsense_chain.records import Earnings
from fedsense_client import Platform
from fedsense_participant.enrolment import Enrolment
from fedsense_participant.offer import asking_chain
from fedsense_participant.verification import auditors

_NO_UPDATE = "No update of yours came in time. It is not held against you."
_ABOUT_DATA = {
    *(Reason.NO_ROWS, Reason.EMPTY, Reason.SUSPECTED, Reason.OUT_OF_RANGE, Reason.TOO_LARGE),
    *(Reason.HARMFUL, Reason.RAISED_ERROR, Reason.OPPOSED, Reason.OUTVOTED, Reason.BACKWARDS),
    *(Reason.MISLABELLED, Reason.MISCALIBRATED, Reason.IMPLAUSIBLE, Reason.DUPLICATE),
    *(Reason.NO_SKILL, Reason.WRONG_UNITS, Reason.STUCK, Reason.SHUFFLED),
}


class RoundVerdict(Record):
    round: int
    # None where the round asked for an update, and none came.
    reason: Reason | None
    advice: str
    pay: int

    @property
    def points_to_data(self) -> bool:
        """Whether the advice is to look at the readings."""
        return self.reason in _ABOUT_DATA


class Reputation(Record):
    """With the task's operator. Belief, disbelief and uncertainty add up to one."""

    score: float
    belief: float
    disbelief: float
    uncertainty: float


class TaskResults(Record):
    task: TaskInfo
    verdicts: list[RoundVerdict]
    reputation: Reputation
    # From all of the operator's tasks, which is how the contract counts.
    earnings: Earnings
    auditors: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", exclude={"task", "earnings"})
        rounds = {"status": self.task.status, "rounds": self.task.completed}
        return fields | rounds | earnings_as_json(self.earnings)


def earnings_as_json(earnings: Earnings) -> dict[str, int]:
    return earnings.model_dump() | {"unclaimed": earnings.unclaimed}


def verdict_of(assignment: AssignmentInfo) -> RoundVerdict:
    advice = assignment.reason.advice if assignment.reason else _NO_UPDATE
    return RoundVerdict(
        round=assignment.round, reason=assignment.reason, advice=advice, pay=assignment.pay
    )


def read_results(platform: Platform, enrolment: Enrolment, address: str) -> TaskResults:
    task, operator = platform.task(enrolment.task), enrolment.operator
    assignments = platform.assignments(enrolment.task, address)
    with asking_chain(platform) as ledger:
        evidence = ledger.evidence([operator], [address])[operator][address]
        earnings = ledger.earnings(address, [operator])
    held = opinion(evidence.good, evidence.bad)
    shares = {name: value / ONE for name, value in held._asdict().items()}
    return TaskResults(
        task=task,
        verdicts=[verdict_of(assignment) for assignment in assignments],
        reputation=Reputation(score=held.score / ONE, **shares),
        earnings=earnings,
        auditors=tuple(auditors(platform, enrolment.task)),
    )
