"""Where a round's time goes."""

from collections.abc import Mapping
from time import time


class Stopwatch:
    """Stages follow each other without gaps, so another process can carry on from `seconds`."""

    def __init__(self, started_at: float, seconds: Mapping[str, float]) -> None:
        self._started_at, self.seconds = started_at, dict(seconds)

    def lap(self, stage: str) -> None:
        """The time since the last stage ended was spent on this one."""
        spent = time() - self._started_at - sum(self.seconds.values())
        self.seconds[stage] = self.seconds.get(stage, 0.0) + spent
