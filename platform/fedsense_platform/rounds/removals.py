"""Removing members. They get no further receipt, and the next report lists them."""

from time import time

from sqlalchemy import ColumnElement, update

from fedsense.errors import NotFoundError, TooLateError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Member, Phase, Removal, Task
from fedsense_platform.rounds import inbox
from fedsense_platform.tasks import invitations


def remove_member(backend: Backend, task_id: int, address: str) -> list[str]:
    """Safe to repeat. Both ways of removing answer with those who were members until now."""
    with backend.db.reading() as session:
        if not address.isalnum() or session.get(Member, (task_id, address.lower())) is None:
            raise NotFoundError(f"task {task_id} has no member {address!r:.60}")
    return _remove(backend, task_id, Member.address == address.lower())


def remove_invited(backend: Backend, task_id: int, invitation_id: int) -> list[str]:
    """The link is revoked first, so that nobody comes in by it meanwhile."""
    invitations.revoke(backend, task_id, invitation_id)
    return _remove(backend, task_id, Member.invitation_id == invitation_id)


def _remove(backend: Backend, task_id: int, which: ColumnElement[bool]) -> list[str]:
    theirs = update(Member).filter_by(task_id=task_id, removed_at=None).where(which)
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.recall and not task.status.is_over:
            # A removed agent stops, and leaving out a receipt that it holds would cost the bond.
            raise TooLateError(
                f"after a restore, task {task_id} is asking its members for their receipts. "
                "Remove members once it goes on, or resume it first"
            )
        removed = sorted(
            session.scalars(theirs.values(removed_at=time()).returning(Member.address))
        )
        if not removed:
            return []
        current = task.current_round(session)
        is_reported = current is not None and current.phase == Phase.REPORTED
        listing = {"task_id": task_id, "round": task.settled + 1 + is_reported}
        rows = [listing | {"address": who} for who in removed]
        session.execute(backend.db.insert_if_new(Removal), rows)
        closed = inbox.excuse(backend, session, task_id, removed)
    backend.signals.mark_offline(task_id, removed)
    backend.signals.announce(task_id)
    if closed:
        backend.signals.queue_advance(task_id)
    return removed
