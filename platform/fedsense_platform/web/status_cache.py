"""Where each task stands, for the many requests that wait for that to change."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from time import monotonic, sleep

from redis import RedisError
from sqlalchemy import bindparam, select
from sqlalchemy.exc import SQLAlchemyError

from fedsense.api import TaskStatus
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import IS_REMOVALS_MEMBER, Assignment, Member, Phase, Removal, Task
from fedsense_platform.signals import CHANGES_CHANNEL

# Announcements may be lost, so no snapshot is believed for longer than this.
_FRESH_SECONDS = 3.0
_SECONDS_BETWEEN_WAKES = 0.0003

_REMOVED = (
    select(Removal.address)
    .join(Member, IS_REMOVALS_MEMBER)
    .where(Removal.task_id == bindparam("task"), Removal.round > bindparam("after"))
    .where(Member.removed_at.is_not(None))
)


@dataclass(frozen=True)
class TaskSnapshot:
    status: TaskStatus
    opened: int
    settled: int
    model: str
    model_root: str
    # Of the open round, if there is one.
    selected: frozenset[str]
    deadline_at: float
    assured: tuple[int, ...] = ()
    unmask_requested: bool = False
    recall: bool = False
    # Those whose removal no settled round lists yet.
    removed: frozenset[str] = frozenset()


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: TaskSnapshot | None = None
    read_at: float = 0.0
    # Each waiting request's event, and what it would count as news.
    waiting: dict[threading.Event, Callable[[TaskSnapshot], bool]] = field(default_factory=dict)


class StatusCache:
    """One reader goes to the database for each change, however many are waiting."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._entries: dict[int, _Entry] = {}
        self._changed = SimpleQueue[int]()
        for work in (self._listen, self._follow_changes):
            threading.Thread(target=work, name="status_cache", daemon=True).start()

    def wait(
        self, task_id: int, is_news: Callable[[TaskSnapshot], bool], seconds: float
    ) -> TaskSnapshot:
        if task_id not in self._entries:
            self._backend.task(task_id)
        entry, woken = self._entries.setdefault(task_id, _Entry()), threading.Event()
        # Before the first look, so that no change falls between the look and the wait.
        entry.waiting[woken] = lambda snapshot: snapshot.status.is_over or is_news(snapshot)
        try:
            if not entry.waiting[woken](self._snapshot(task_id)):
                woken.wait(seconds)
        finally:
            del entry.waiting[woken]
        return self._snapshot(task_id)

    def _snapshot(self, task_id: int, fresh_seconds: float = _FRESH_SECONDS) -> TaskSnapshot:
        entry = self._entries[task_id]
        with entry.lock:
            if entry.snapshot is None or monotonic() - entry.read_at >= fresh_seconds:
                entry.snapshot, entry.read_at = self._read(task_id), monotonic()
            return entry.snapshot

    def _follow_changes(self) -> None:
        while True:
            changed = None
            with suppress(Empty):
                changed = self._changed.get(timeout=_FRESH_SECONDS)
            for task_id, entry in self._entries.copy().items():
                if task_id == changed or entry.waiting:
                    fresh_seconds = 0 if task_id == changed else _FRESH_SECONDS
                    with suppress(SQLAlchemyError):
                        self._wake_waiting(entry, self._snapshot(task_id, fresh_seconds))

    def _wake_waiting(self, entry: _Entry, snapshot: TaskSnapshot) -> None:
        for woken, is_news in entry.waiting.copy().items():
            if not woken.is_set() and is_news(snapshot):
                woken.set()
                # A thousand threads woken at once would spend their time fighting to run.
                sleep(_SECONDS_BETWEEN_WAKES)

    def _read(self, task_id: int) -> TaskSnapshot:
        with self._backend.db.reading() as session:
            task = session.get_one(Task, task_id)
            current = task.current_round(session)
            selected = select(Assignment.address).filter_by(task_id=task_id, round=task.settled + 1)
            is_open = current is not None and current.phase == Phase.OPEN
            return TaskSnapshot(
                status=task.status,
                opened=current.number if current and current.phase != Phase.HELD else task.settled,
                settled=task.settled,
                model=task.model,
                model_root=task.model_root,
                selected=frozenset(session.scalars(selected) if is_open else ()),
                deadline_at=current.deadline_at if current else 0.0,
                assured=tuple(current.assured) if current else (),
                unmask_requested=current is not None and current.answers_awaited is not None,
                recall=task.recall is not None,
                removed=frozenset(
                    session.scalars(_REMOVED, {"task": task_id, "after": task.settled})
                ),
            )

    def _listen(self) -> None:
        while True:
            redis = self._backend.signals.redis
            with suppress(RedisError), redis.pubsub(ignore_subscribe_messages=True) as changes:
                changes.subscribe(CHANGES_CHANNEL)
                for message in changes.listen():  # type: ignore[no-untyped-call]
                    self._changed.put(int(message["data"]))
            sleep(1)
