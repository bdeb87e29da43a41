"""FedAvg's local work: the optimiser's steps, and nothing more."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from fedsense.spec.needs import Needs
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.training.local_training import LocalTraining

WHOLE = 1_000_000


class Plain(Record):
    title: ClassVar[str] = "Plain training (FedAvg)"
    summary: ClassVar[str] = "Everyone trains alike. It suits most tasks."
    needs: ClassVar[Needs] = frozenset()
    reads_only_gradients: ClassVar[bool] = True
    claim: ClassVar[str] = ""
    claims: ClassVar[range] = range(0)
    partial: ClassVar[bool] = False

    def prepare(self, training: "LocalTraining") -> None:
        pass

    def emphasis(self, claims: Sequence[int]) -> list[int]:
        return [WHOLE] * len(claims)

    def pace(self, claims: Sequence[int], times_ms: Sequence[int]) -> int | None:
        return None

    def deadline(self, round_number: int, longest: float, pace: int | None) -> float:
        return longest
