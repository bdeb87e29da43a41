"""Dropping old updates from IPFS. Specs, reference data, reports and models stay for good."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from time import time

from sqlalchemy import delete, select

from fedsense_auditor.history import past_dispute
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, ObjectCopy, Round, StoredObject

log = logging.getLogger(__name__)

WHAT_IS_LOST = (
    "An audit lists these rounds as not fully checked: it cannot measure their updates again or "
    "redo their sums (checks 13 and 14). Signatures, selection, verdicts, reputation and payments "
    "can still be checked. To keep all of it, make a bundle first: `fedsense audit ID --export`."
)

_DAY = 86_400
_ROWS_AT_ONCE = 5_000


@dataclass(frozen=True)
class Expired:
    # The rounds of each task that lose their updates.
    rounds: dict[int, list[int]]
    # The size of each update, by CID.
    updates: dict[str, int]


def expired(backend: Backend, keep_seconds: float) -> Expired:
    """Updates of rounds that settled longer ago than that, and that no dispute can need."""
    stored = (
        select(
            Assignment.task_id,
            Assignment.round,
            Round.settled_at,
            StoredObject.cid,
            StoredObject.size,
        )
        .join(Round, (Round.task_id == Assignment.task_id) & (Round.number == Assignment.round))
        .join(StoredObject, StoredObject.cid == Assignment.update)
        .where(StoredObject.is_update)
    )
    with backend.db.reading() as session:
        rows = session.execute(stored).all()
    oldest_kept = time() - keep_seconds
    old = {(row.task_id, row.round) for row in rows if (row.settled_at or time()) < oldest_kept}
    due = old & {
        (task, number)
        for task in {task for task, _ in old}
        for number in _past_dispute(backend, task)
    }
    # Anyone can send another's update again, in a later round.
    needed = {row.cid for row in rows if (row.task_id, row.round) not in due}
    rounds = defaultdict(list)
    for task, number in sorted(due):
        rounds[task].append(number)
    return Expired(dict(rounds), {row.cid: row.size for row in rows if row.cid not in needed})


def drop(backend: Backend, old: Expired) -> None:
    if not old.updates:
        return
    backend.ipfs.unpin(old.updates.keys())
    cids = list(old.updates)
    for at in range(0, len(cids), _ROWS_AT_ONCE):
        with backend.db.writing() as session:
            for table in (ObjectCopy, StoredObject):
                session.execute(delete(table).where(table.cid.in_(cids[at : at + _ROWS_AT_ONCE])))
    log.warning("dropped %d updates. %s", len(cids), WHAT_IS_LOST, extra={"rounds": old.rounds})
    if "ipfs" not in backend.settings.external:
        backend.ipfs.collect_garbage()


def apply_daily(backend: Backend) -> None:
    """Does nothing without the `keep_updates` setting. It may be called at any rate."""
    keep = backend.settings.keep_updates
    if keep is not None and backend.signals.redis.set("fedsense:pruned", 1, nx=True, ex=_DAY):
        drop(backend, expired(backend, keep))


def _past_dispute(backend: Backend, task: int) -> frozenset[int]:
    ledger, block = backend.ledger, backend.confirmed_block()
    state = ledger.task(task, block)
    if state.open_challenges:
        return frozenset()
    settled = [each.end for each in ledger.rounds(task, block)]
    return past_dispute(ledger, state, settled, block)
