"""Asking a task's members for the receipts that a restore forgot.

A chain that outlived the database still has a round open, for which receipts may be out. Settling
it without one of them would cost the bond, so `rounds.phases.held` waits for the answers.
"""

from collections.abc import Sequence
from time import time

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Member, Phase, ReceiptRecall, Round, Task
from fedsense_platform.tasks.members import is_own_receipt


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
    if receipt is not None and not is_own_receipt(backend, receipt, task_id, address):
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
