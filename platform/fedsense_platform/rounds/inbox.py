"""Taking in updates. A receipt is signed only in the transaction that stores its update."""

from time import time
from typing import Any

from sqlalchemy import Connection, Integer, String, and_, bindparam, select, update

from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.signing import sign_receipt, submission_is_signed
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Seat, Task

# Every upload runs these while it holds the task, so they are built once and skip the ORM.
_TASK, _NUMBER = bindparam("task", type_=Integer), bindparam("of_round", type_=Integer)
_WHO = bindparam("who", type_=String)
_THE_ROUND = and_(Round.task_id == _TASK, Round.number == _NUMBER)
_THE_SEAT = and_(Seat.task_id == _TASK, Seat.round == _NUMBER, Seat.address == _WHO)
_HOLD_TASK = (
    select(Task.status, Task.settled, Task.model_root).filter_by(id=_TASK).with_for_update()
)
# The seat's columns are null for someone whom the round did not select.
_SEAT = (
    select(Round.phase, Round.receipts, Round.awaited, Seat.passed, Seat.receipt)
    .add_columns((Round.opened_at + Round.lost_seconds).label("counted_from"))
    .outerjoin_from(Round, Seat, _THE_SEAT)
    .where(_THE_ROUND)
)
_SET_SEAT = update(Seat).where(_THE_SEAT)
_SET_ROUND = update(Round).where(_THE_ROUND)


def receive(
    backend: Backend, submission: Submission, sealed: bytes, upload_seconds: float = 0.0
) -> Receipt:
    """Sending again, even another update, gives the round's first receipt."""
    began_at, places = time() - upload_seconds, backend.rulebook(submission.task).places
    if not submission_is_signed(backend.domain, submission):
        raise BadInputError("the submission's signature is not its author's")
    if cid_of(sealed) != submission.update:
        raise BadInputError("the upload is not the update that was signed: their CIDs differ")
    place = {"task": submission.task, "of_round": submission.round, "who": submission.author}
    with backend.db.writing() as session:
        connection = session.connection()
        task = connection.execute(_HOLD_TASK, place).one()
        seat = connection.execute(_SEAT, place).one_or_none()
        if seat is not None and seat.receipt is not None:
            return Receipt.parse(seat.receipt)
        if seat is None or seat.phase != Phase.OPEN or task.status.is_over:
            raise TooLateError(f"round {submission.round} is not open")
        if seat.passed is None:
            raise ForbiddenError(f"round {submission.round} did not select {submission.author}")
        if submission.base_root != task.model_root:
            raise TooLateError(f"the update is not to the model of round {submission.round}")

        receipt = sign_receipt(backend.coordinator, backend.domain, submission, seat.receipts)
        cid = backend.objects.keep(session, sealed, submission.update, is_update=True)
        train_ms, upload_ms = _ms(began_at - seat.counted_from), _ms(upload_seconds)
        sent = {"receipt": receipt.to_bytes(), "update": cid}
        connection.execute(_SET_SEAT, place | sent | {"train_ms": train_ms, "upload_ms": upload_ms})
        # A selector may ask more people than there are places, in case some drop out.
        awaited = seat.awaited - (not seat.passed) if seat.receipts + 1 < places else 0
        closed = _count(connection, place, seat.receipts + 1, awaited)
    if closed:
        backend.signals.queue_advance(submission.task)
    return receipt


def pass_round(backend: Backend, task_id: int, address: str) -> None:
    """The open round need not wait for this participant."""
    with backend.db.writing() as session:
        connection = session.connection()
        task = connection.execute(_HOLD_TASK, {"task": task_id}).one()
        place = {"task": task_id, "of_round": task.settled + 1, "who": address}
        seat = connection.execute(_SEAT, place).one_or_none()
        if seat is None or seat.phase != Phase.OPEN or seat.passed is not False or seat.receipt:
            return
        connection.execute(_SET_SEAT, place | {"passed": True})
        closed = _count(connection, place, seat.receipts, seat.awaited - 1)
    if closed:
        backend.signals.queue_advance(task_id)


def close_if_due(backend: Backend, task_id: int) -> bool:
    """Whether no round is open any longer. It holds the task's row, so no receipt can follow."""
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        current = session.get(Round, (task_id, task.settled + 1))
        if current is None or current.phase != Phase.OPEN:
            return True
        # Not the clock: during an outage the deadline is yet to be moved.
        if current.served_at < current.deadline_at:
            task.due_at = current.deadline_at
            return False
        current.phase = Phase.CLOSED
        seats = select(Seat.address).filter_by(task_id=task_id, round=current.number)
        silent = session.scalars(seats.filter_by(update=None, passed=False)).all()
    # They are selected again once they ask for a turn.
    backend.signals.mark_offline(task_id, silent)
    return True


def _ms(seconds: float) -> int:
    return min(max(round(seconds * 1000), 0), 2**32 - 1)


def _count(connection: Connection, place: dict[str, Any], receipts: int, awaited: int) -> bool:
    """Closes the round once nobody is awaited, and says whether it did."""
    phase = Phase.OPEN if awaited else Phase.CLOSED
    connection.execute(
        _SET_ROUND, place | {"receipts": receipts, "awaited": awaited, "phase": phase}
    )
    if not awaited:
        connection.execute(update(Task).filter_by(id=place["task"]).values(due_at=0.0))
    return not awaited
