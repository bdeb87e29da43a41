"""Freeing the money of a task that has ended, or that can end in no other way."""

from time import time

from sqlalchemy import update

from fedsense_auditor.refunds import release_funds
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task

# A chain's clock may be a little behind this machine's.
_CLOCK_MARGIN_SECONDS = 60


def free_funds(backend: Backend, task: Task) -> int | None:
    """Takes the steps that are due, and says when by the chain's clock the next will be."""
    operator, receipts = (
        backend.operator_key(task.operator_address),
        backend.unsettled_receipts(task),
    )
    return release_funds(backend.relayer(), task.id, operator, receipts).due_at


def refund_when_due(backend: Backend, task: Task) -> None:
    """The bond, and all that a halted task holds, wait for the dispute window to close."""
    due_at: float | None = None
    if (free_at := free_funds(backend, task)) is not None:
        latest = backend.ledger.block()
        chain_time = latest.time if latest else 0
        # An idle chain's last block is old, and the home's own counts no time while it is down.
        now = max(chain_time, time()) if time() < free_at else chain_time
        due_at = time() + max(free_at - now, 0) + _CLOCK_MARGIN_SECONDS
    with backend.db.writing() as session:
        session.execute(update(Task).filter_by(id=task.id).values(due_at=due_at))
