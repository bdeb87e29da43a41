"""Taking in updates. A receipt is signed only in the transaction that stores its update."""

from time import time

from sqlalchemy import select

from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.signing import sign_receipt, submission_is_signed
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Seat, Task


def receive(backend: Backend, submission: Submission, sealed: bytes) -> Receipt:
    """Sending again, even another update, gives the round's first receipt."""
    if not submission_is_signed(backend.domain, submission):
        raise BadInputError("the submission's signature is not its author's")
    if cid_of(sealed) != submission.update:
        raise BadInputError("the upload is not the update that was signed: their CIDs differ")
    with backend.db.writing() as session:
        task = session.get_one(Task, submission.task, with_for_update=True)
        seat = session.get(Seat, (task.id, submission.round, submission.author))
        if seat is not None and seat.receipt is not None:
            return Receipt.parse(seat.receipt)
        current = session.get(Round, (task.id, submission.round))
        if current is None or current.phase != Phase.OPEN or task.status.is_over:
            raise TooLateError(f"round {submission.round} is not open")
        if seat is None:
            raise ForbiddenError(f"round {submission.round} did not select {submission.author}")
        if submission.base_root != task.model_root:
            raise TooLateError(f"the update is not to the model of round {submission.round}")

        receipt = sign_receipt(backend.coordinator, backend.domain, submission, current.receipts)
        seat.receipt = receipt.to_bytes()
        seat.update = backend.objects.keep(session, sealed, submission.update)
        current.receipts += 1
        _heard_from(seat, current, task)
    if not current.awaited:
        backend.signals.queue_advance(task.id)
    return receipt


def pass_round(backend: Backend, task_id: int, address: str) -> None:
    """The open round need not wait for this participant."""
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        current = session.get(Round, (task_id, task.settled + 1))
        seat = session.get(Seat, (task_id, task.settled + 1, address))
        if current is None or current.phase != Phase.OPEN or seat is None or seat.receipt:
            return
        _heard_from(seat, current, task)
        seat.passed = True
    backend.signals.queue_advance(task_id)


def close_if_due(backend: Backend, task_id: int) -> bool:
    """Whether no round is open any longer. It holds the task's row, so no receipt can follow."""
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        current = session.get(Round, (task_id, task.settled + 1))
        if current is None or current.phase != Phase.OPEN:
            return True
        if time() < current.deadline_at:
            task.due_at = current.deadline_at
            return False
        current.phase = Phase.CLOSED
        seats = select(Seat.address).filter_by(task_id=task_id, round=current.number)
        silent = session.scalars(seats.filter_by(update=None, passed=False)).all()
    # They are selected again once they ask for a turn.
    backend.signals.mark_offline(task_id, silent)
    return True


def _heard_from(seat: Seat, current: Round, task: Task) -> None:
    current.awaited -= not seat.passed
    if not current.awaited:
        current.phase, task.due_at = Phase.CLOSED, 0.0
