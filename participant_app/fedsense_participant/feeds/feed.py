"""What all feeds have in common."""

import threading
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from fedsense.wire.records import Record


class FeedStatus(Record):
    # Listening or subscribed.
    connected: bool = False
    # Since the feed was opened.
    rows: int = 0
    last_at: datetime | None = None
    # Why the last message or attempt came to nothing. The next success clears it.
    problem: str | None = None


class Feed(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = FeedStatus()
        self._noting = threading.RLock()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Safe to call at any time. The feed may then be started again."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def note(self, **changes: object) -> None:
        with self._noting:
            self.status = self.status.model_copy(update=changes)

    def arrived(self, rows: int) -> None:
        with self._noting:
            self.note(rows=self.status.rows + rows, last_at=datetime.now(UTC), problem=None)
