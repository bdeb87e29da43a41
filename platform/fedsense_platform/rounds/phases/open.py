"""OPEN: the round takes updates until nobody is awaited, or its deadline passes.

The web server receives them, in `rounds.inbox` or from edges in `rounds.partial_aggregates`, and
closes the round with the last one. A worker only keeps the deadline.
"""

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from fedsense.api import TaskStatus
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import (
    IS_CURRENT_ROUND,
    Assignment,
    MaskGroupMember,
    Member,
    Phase,
    Round,
    Task,
)


def close_at_deadline(backend: Backend, task: Task) -> bool:
    with backend.db.writing() as session:
        # With the task's row locked, no receipt can be signed after the round has closed.
        task = session.get_one(Task, task.id, with_for_update=True)
        current = task.current_round(session)
        if current is None or current.phase != Phase.OPEN:
            return True
        # The heartbeat's time, not the clock's: an outage has yet to be added to the deadline.
        if current.served_at < current.deadline_at:
            task.due_at = current.deadline_at
            return False
        close(session, current)
        selected = select(Assignment.address).filter_by(task_id=task.id, round=current.number)
        silent = session.scalars(selected.filter_by(update=None, passed=False)).all()
        theirs = update(Member).filter_by(task_id=task.id).where(Member.address.in_(silent))
        session.execute(theirs.values(is_unresponsive=True))
    # They count as online again once they poll for the round's status.
    backend.signals.mark_offline(task.id, silent)
    return True


def close(session: Session, current: Round) -> None:
    """Every way of ending the open phase comes here, with the task's row locked."""
    is_masked = exists().where(
        MaskGroupMember.task_id == current.task_id, MaskGroupMember.round == current.number
    )
    # Secure aggregation is the one upload protocol that needs a second message from participants.
    has_answers = current.answers_awaited == 0
    must_unmask = current.receipts and not has_answers and session.scalar(select(is_masked))
    current.phase = Phase.UNMASKING if must_unmask else Phase.CLOSED
    session.execute(update(Task).filter_by(id=current.task_id).values(due_at=0.0))


def close_again(session: Session) -> None:
    """Earlier versions stored a round that was still being unmasked as closed.

    Every start runs this. A migration could run too soon, while such a version is still serving.
    """
    closed = select(Round).join(Task, IS_CURRENT_ROUND).where(Round.phase == Phase.CLOSED)
    closed = closed.where(Task.status != TaskStatus.HALTED).with_for_update()
    for current in session.scalars(closed).all():
        close(session, current)
