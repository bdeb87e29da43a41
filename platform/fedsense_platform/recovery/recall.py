"""Getting back the receipts that a restore forgot, before their round goes on.

A chain that outlived the database still has a round open, for which receipts may be out. To settle
it without one would cost the bond, so the task first asks every member what it holds.
"""

from collections.abc import Sequence
from time import time

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from fedsense.api import LONGEST_RETRY_SECONDS, Status
from fedsense.errors import BadInputError, NotFoundError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import receipt_signer
from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Member, Phase, ReceiptRecall, Round, Task
from fedsense_platform.rounds.mask_groups import is_masked
from fedsense_platform.rounds.phases import waiting
from fedsense_platform.tasks.disputes import note_halt
from fedsense_platform.tasks.refunds import free_funds

# After the first answer, running agents that the database does not know have this long to call.
_GRACE_SECONDS = 2 * LONGEST_RETRY_SECONDS
_LOOK_AGAIN_SECONDS, _ASK_THE_CHAIN_SECONDS = 10, 600
_NOT_WHOLE = "a restore lost part of the round's record"


def note_restored(session: Session, tasks: Sequence[int]) -> None:
    """Their members and sessions may be out of date."""
    session.execute(update(Task).where(Task.id.in_(tasks)).values(was_restored=True))
    session.execute(update(Member).where(Member.task_id.in_(tasks)).values(is_from_backup=True))


def begin(session: Session, *which: ColumnElement[bool]) -> None:
    """For those of the tasks that are not over."""
    live = [it.id for it in session.scalars(select(Task).where(*which)) if not it.status.is_over]
    note_restored(session, live)
    asking = {"recall": ReceiptRecall.ASKING, "auditors": None, "due_at": 0.0}
    session.execute(update(Task).where(Task.id.in_(live)).values(asking))
    session.execute(update(Member).where(Member.task_id.in_(live)).values(recall_answered_at=None))
    held = update(Round).where(Round.task_id.in_(live), Round.phase == Phase.OPEN)
    session.execute(held.values(phase=Phase.HELD))


def answer(
    backend: Backend, task_id: int, address: str, receipt: Receipt | None, sealed: bytes
) -> None:
    """A member's word on what it holds for the chain's open round. `sealed` may be empty."""
    if receipt is not None and not is_ours(backend, receipt, task_id, address):
        raise BadInputError("that is not a receipt of this task for this participant")
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.recall is None:
            return
        member = session.get_one(Member, (task_id, address))
        member.recall_answered_at, task.due_at = member.recall_answered_at or time(), 0.0
        sent = receipt.submission if receipt else None
        # The contract refuses a round that holds an update to any other model.
        if receipt and sent and (sent.round, sent.base_root) == (task.settled + 1, task.model_root):
            member.recalled_receipt = receipt.to_bytes()
            if cid_of(sealed) == (cid := sent.update):
                backend.objects.keep_named(session, {cid: sealed}, is_update=True)
    backend.signals.queue_advance(task_id)


def is_ours(backend: Backend, receipt: Receipt, task_id: int, address: str) -> bool:
    is_theirs = (receipt.submission.task, receipt.submission.author) == (task_id, address)
    return is_theirs and receipt_signer(backend.domain, receipt) == backend.coordinator.address


def take_step(backend: Backend, task: Task, current: Round | None) -> bool:
    """Ends the recall if it can, and says whether it did."""
    # A round that had closed by the backup can have given no receipt since.
    was_closed, number = current is not None and current.phase != Phase.HELD, task.settled + 1
    if task.recall == ReceiptRecall.ASKING and not was_closed:
        with backend.db.reading() as session:
            asked = select(Member.recall_answered_at).filter_by(task_id=task.id)
            members = session.scalars(asked).all()
        answers = [each for each in members if each is not None]
        if not answers or len(answers) < len(members):
            note = _awaiting(task, len(answers), len(members))
            return _wait(backend, task, note, _LOOK_AGAIN_SECONDS)
        if 0 <= (waited := time() - min(answers)) < _GRACE_SECONDS:
            note = "after a restore, it gives members whom it has forgotten a few seconds to call"
            return _note(backend, task, note, _GRACE_SECONDS - waited)

    receipts = backend.unsettled_receipts(task)
    if obstacle := _obstacle(backend, task, current, receipts):
        return _wait(backend, task, f"{obstacle}. Stopping the task keeps its bond")
    if current is None:
        is_whole = not receipts or _reopen(backend, task, receipts)
    else:
        is_whole = len(receipts) == current.receipts or _is_direct(backend, task)
    if is_whole:
        return _end(backend, task, receipts)
    if task.status != Status.STOPPING:
        unjudged = "Stopping the task shares that round's reward equally"
        return _wait(backend, task, f"{_NOT_WHOLE}, so round {number} cannot be judged. {unjudged}")
    waiting.open_empty_round(backend, task, Phase.HELD)
    return _end(backend, task, receipts, failure=_NOT_WHOLE)


def _obstacle(
    backend: Backend, task: Task, current: Round | None, receipts: Sequence[Receipt]
) -> str | None:
    """Why the contract would not take the round with these receipts."""
    state, number = backend.ledger.task(task.id), task.settled + 1
    if current is not None and current.phase == Phase.REPORTED:
        return None
    if state.round != number:
        return f"the chain has gone past round {number}, which `fedsense reindex` mends"
    if state.recorded:
        return f"round {number} was partly settled by a report that a restore has lost"
    if [each.number for each in receipts] != list(range(len(receipts))):
        return f"a receipt of round {number} that was given before a restore is not back"
    return None


def _awaiting(task: Task, answered: int, members: int) -> str:
    return (
        f"after a restore, {answered:,} of its {members:,} known members have said whether they "
        f"hold a receipt for round {task.settled + 1}. It goes on once all have. Resuming it goes "
        "on without the rest, and a receipt of theirs could then cost the bond"
    )


def _wait(backend: Backend, task: Task, note: str, seconds: float = _ASK_THE_CHAIN_SECONDS) -> bool:
    """A task that is stopping has the contract halt it instead, which risks nothing."""
    if task.status != Status.STOPPING:
        return _note(backend, task, note, seconds)
    free_funds(backend, task)
    if note_halt(backend, task.id):
        return True
    note += ". Notice is given, so the escrow returns within two dispute windows in any case"
    window = backend.spec(task.id).settings.dispute_window
    return _note(backend, task, note, min(_ASK_THE_CHAIN_SECONDS, window / 10))


def _note(backend: Backend, task: Task, note: str, seconds: float) -> bool:
    with backend.db.writing() as session:
        current = session.get_one(Task, task.id, with_for_update=True)
        current.note, current.due_at = note, time() + seconds
    return False


def _is_direct(backend: Backend, task: Task) -> bool:
    return backend.methods(task.id).intake.takes_uploads


def _reopen(backend: Backend, task: Task, receipts: Sequence[Receipt]) -> bool:
    """Masks and edges leave more of a round with the platform than its updates."""
    if is_masked(backend, task.id) or not _is_direct(backend, task):
        return False
    try:
        return waiting.reopen_round(backend, task, {each.submission.author for each in receipts})
    except (NotFoundError, UnavailableError):
        return False


def _end(
    backend: Backend, task: Task, receipts: Sequence[Receipt], failure: str | None = None
) -> bool:
    deadline = backend.spec(task.id).settings.deadline
    with backend.db.writing() as session:
        held = session.get_one(Task, task.id, with_for_update=True)
        current = session.get(Round, (task.id, task.settled + 1))
        if current is None or current.phase == Phase.HELD:
            if backend.unsettled_receipts(task) != receipts or (receipts and current is None):
                return True  # Another came back, or the task changed, meanwhile.
            if current is not None:
                _seat(session, current, receipts)
                current.served_at, current.deadline_at = time(), time() + deadline
                is_full = current.receipts >= backend.methods(task.id).places
                is_open = current.awaited and not is_full and held.status != Status.STOPPING
                current.phase = Phase.OPEN if is_open else Phase.CLOSED
                if failure:
                    current.phase, held.failure = Phase.FAILED, failure
        held.recall, held.note, held.due_at = None, "", 0.0
        session.execute(update(Member).filter_by(task_id=task.id).values(recalled_receipt=None))
    return True


def _seat(session: Session, current: Round, receipts: Sequence[Receipt]) -> None:
    for receipt in receipts:
        place = {"task_id": current.task_id, "round": current.number}
        who = receipt.submission.author
        if (seat := session.get(Assignment, (*place.values(), who))) is None:
            session.add(seat := Assignment(**place, address=who, reputation=0, passed=True))
        if seat.receipt is None:
            seat.receipt, seat.update = receipt.to_bytes(), receipt.submission.update
            current.awaited = max(current.awaited - (not seat.passed), 0)
    current.receipts = len(receipts)
