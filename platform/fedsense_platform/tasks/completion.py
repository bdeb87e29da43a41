"""Whether a task has learnt all that it will, and how it is described once it is over."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedsense.api import TaskStatus
from fedsense.round.report import Report
from fedsense.rules.early_stopping import Plateau
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import Reason
from fedsense.spec.settings import Stopping
from fedsense_platform.db.tables import Assignment, Phase, Round, Task


def stops_early(session: Session, stopping: Stopping, report: Report) -> bool:
    """With this round, which is not yet settled."""
    plateau = _plateau(session, stopping, report.task)
    if not report.outcome.decision.void:
        plateau.observe(report.outcome.score)
    return plateau.is_reached


def describe_end(session: Session, stopping: Stopping, task: Task) -> None:
    """Once its last round is settled."""
    task.status, task.note, task.recall = TaskStatus.FINISHED, "", None
    unjudged = select(Assignment.round).filter_by(task_id=task.id, reason=Reason.UNJUDGED)
    if number := session.scalar(unjudged.limit(1)):
        task.status = TaskStatus.STOPPED
        task.note = f"the rules failed on round {number}, so its reward was shared equally"
        return
    if task.completed >= task.rounds:
        return
    if _plateau(session, stopping, task.id).is_reached:
        spared = task.rounds - task.completed
        task.note = f"the score stopped improving, so {spared:,} of its rounds were refunded"
    else:
        task.status = TaskStatus.STOPPED


def _plateau(session: Session, stopping: Stopping, task_id: int) -> Plateau:
    plateau = Plateau(stopping)
    if stopping.patience:
        counted = select(Round.score).filter_by(task_id=task_id, phase=Phase.SETTLED, void=False)
        for score in session.scalars(counted.order_by(Round.number)):
            plateau.observe(None if score is None else round(score * ONE))
    return plateau
