"""Early stopping: a task ends once its score on the reference data has stopped improving."""

from fedsense.errors import BadInputError
from fedsense.rules.integers import ONE
from fedsense.spec.settings import Stopping

# Scores are written down in millionths, in which a gain on less than this would be lost.
_LEAST_BASELINE = 1e-3


class Plateau:
    """Observes the score of each round that counts, in order."""

    def __init__(self, stopping: Stopping) -> None:
        self._stopping = stopping
        self._best: int | None = None
        self._stale = 0

    def observe(self, score: int | None) -> None:
        if score is None:
            return
        score = score if self._stopping.goal == "higher" else -score
        least = round(self._stopping.min_gain_percent * ONE / 100)
        if self._best is None or (score - self._best) * ONE > least * abs(self._best):
            self._best, self._stale = score, 0
        else:
            self._stale += 1

    @property
    def is_reached(self) -> bool:
        return self._stopping.patience is not None and self._stale >= self._stopping.patience


def check_stopping(stopping: Stopping, baseline: float) -> None:
    if stopping.patience is not None and stopping.goal == "lower" and baseline < _LEAST_BASELINE:
        raise BadInputError(
            f"stopping.patience cannot tell gains apart on errors as small as {baseline:.2g}. "
            "Give the target in a smaller unit"
        )
