"""Finds the services that are running but have stopped answering."""

from collections.abc import Callable, Collection, Iterator
from time import monotonic


class Watchdog:
    def __init__(self, answers: Callable[[str], bool], timeout: float) -> None:
        self._answers, self._timeout = answers, timeout
        self._silent_since: dict[tuple[str, int], float] = {}

    def hung(self, running: Collection[tuple[str, int]]) -> Iterator[tuple[str, int]]:
        """Asks each name and pid once. A service that has been restarted gets a fresh start."""
        before, self._silent_since = self._silent_since, {}
        for name, pid in running:
            asked_at = monotonic()
            # The worker's heartbeat goes through Redis, so it looks silent when Redis is down.
            if self._answers(name) or (name == "worker" and not self._answers("redis")):
                continue
            since = self._silent_since[name, pid] = before.get((name, pid), asked_at)
            if monotonic() - since >= self._timeout:
                yield name, pid
