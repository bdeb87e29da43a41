"""Where each task stands, for the many requests that wait for that to change."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, sleep

from redis import RedisError
from sqlalchemy import select

from fedsense.api import Status
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Seat, Task
from fedsense_platform.rounds.signals import CHANGES_CHANNEL

# Announcements may be lost, so no notice is believed for longer than this.
_FRESH_SECONDS = 3.0


@dataclass(frozen=True)
class Notice:
    status: Status
    opened: int
    settled: int
    model: str
    # Of the open round, if there is one.
    selected: frozenset[str]
    deadline_at: float


@dataclass
class _Board:
    changed: threading.Condition = field(default_factory=threading.Condition)
    notice: Notice | None = None
    read_at: float = 0.0


class Bulletin:
    """One reader goes to the database for each change, however many are waiting."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._boards: dict[int, _Board] = {}
        threading.Thread(target=self._listen, name="bulletin", daemon=True).start()

    def wait(self, task_id: int, is_news: Callable[[Notice], bool], seconds: float) -> Notice:
        if task_id not in self._boards:
            self._backend.task(task_id)
        board, until = self._boards.setdefault(task_id, _Board()), monotonic() + seconds
        with board.changed:
            while True:
                if board.notice is None or monotonic() - board.read_at > _FRESH_SECONDS:
                    board.notice, board.read_at = self._read(task_id), monotonic()
                left = until - monotonic()
                if left <= 0 or board.notice.status.is_over or is_news(board.notice):
                    return board.notice
                board.changed.wait(min(left, _FRESH_SECONDS))

    def _read(self, task_id: int) -> Notice:
        with self._backend.db.reading() as session:
            task = session.get_one(Task, task_id)
            current = session.get(Round, (task_id, task.settled + 1))
            seated = select(Seat.address).filter_by(task_id=task_id, round=task.settled + 1)
            is_open = current is not None and current.phase == Phase.OPEN
            return Notice(
                status=task.status,
                opened=current.number if current else task.settled,
                settled=task.settled,
                model=task.model,
                selected=frozenset(session.scalars(seated) if is_open else ()),
                deadline_at=current.deadline_at if current else 0.0,
            )

    def _listen(self) -> None:
        while True:
            redis = self._backend.signals.redis
            with suppress(RedisError), redis.pubsub(ignore_subscribe_messages=True) as changes:
                changes.subscribe(CHANGES_CHANNEL)
                for message in changes.listen():  # type: ignore[no-untyped-call]
                    if board := self._boards.get(int(message["data"])):
                        with board.changed:
                            board.notice = None
                            board.changed.notify_all()
            sleep(1)
