"""FedFS: fast and slow rounds take turns, and whoever runs out of time sends partial work."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from fedsense.spec.durations import Seconds
from fedsense.training.trainers.plain import WHOLE, Plain

if TYPE_CHECKING:
    from torch import Tensor

    from fedsense.training.local_training import LocalTraining

ALL_WORK = 1000
_TRAINING_PERCENT = 80


def time_to_train(seconds_left: float, upload_seconds: float) -> float:
    """The rest is for the upload, which may take longer than it did last time."""
    return min(seconds_left * _TRAINING_PERCENT / 100, seconds_left - 1.5 * upload_seconds)


class FedFs(Plain):
    title: ClassVar[str] = "Do not wait for the slowest (FedFS)"
    summary: ClassVar[str] = (
        "The deadline follows the time that most need. Slower devices send what they have by then, "
        "and it counts for less."
    )
    # How far training gets depends on how many examples there are.
    reads_only_gradients: ClassVar[bool] = False
    claim: ClassVar[str] = "how much of the training you finished"
    claims: ClassVar[range] = range(1, ALL_WORK + 1)
    partial: ClassVar[bool] = True

    percentile: int = Field(80, ge=50, le=100, title="Percent who have time for all of their work")
    fast_rounds: int = Field(1, ge=0, le=100, title="Fast rounds for each with the full deadline")
    shortest: Seconds = Field(5, ge=1, title="Shortest deadline")

    def prepare(self, training: "LocalTraining") -> None:
        training.batches = _while_there_is_time(training, training.batches)

    def emphasis(self, claims: Sequence[int]) -> list[int]:
        return [WHOLE * work // ALL_WORK for work in claims]

    def pace(self, claims: Sequence[int], times_ms: Sequence[int]) -> int:
        needed = sorted(ms * ALL_WORK // work for work, ms in zip(claims, times_ms, strict=True))
        return needed[(len(needed) - 1) * self.percentile // 100] * 100 // _TRAINING_PERCENT

    def deadline(self, round_number: int, longest: float, pace: int | None) -> float:
        # Void rounds have numbers too, so a deadline that nobody can meet cannot stall the task.
        if pace is None or (round_number - 1) % (self.fast_rounds + 1) == 0:
            return longest
        return min(max(pace / 1000, self.shortest), longest)


def _while_there_is_time(
    training: "LocalTraining", batches: Iterator["Tensor"]
) -> Iterator["Tensor"]:
    for batch in batches:
        if training.taken and not training.has_time(training.taken / training.steps):
            break
        yield batch
    training.claim = max(ALL_WORK * training.taken // training.steps, 1)
