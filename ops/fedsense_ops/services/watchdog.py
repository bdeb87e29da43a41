"""Finds the services that live on without answering."""

from collections.abc import Callable, Collection, Iterator
from time import monotonic


class Watchdog:
    def __init__(self, answers: Callable[[str], bool], patience: float) -> None:
        self._answers, self._patience = answers, patience
        self._silent_since: dict[tuple[str, int], float] = {}

    def hung(self, running: Collection[tuple[str, int]]) -> Iterator[tuple[str, int]]:
        """Asks each name and pid once. A service that has been restarted gets a fresh start."""
        before, self._silent_since = self._silent_since, {}
        for name, pid in running:
            asked_at = monotonic()
            # A worker is heard through Redis, and is not to blame for its silence.
            if self._answers(name) or (name == "worker" and not self._answers("redis")):
                continue
            since = self._silent_since[name, pid] = before.get((name, pid), asked_at)
            if monotonic() - since >= self._patience:
                yield name, pid
