"""FedAvg's local work: the optimiser's steps, and nothing more."""

from typing import TYPE_CHECKING, ClassVar

from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.training.lesson import Lesson


class Plain(Record):
    title: ClassVar[str] = "Plain training (FedAvg)"
    summary: ClassVar[str] = "Everyone trains alike. It suits most tasks."
    reads_only_gradients: ClassVar[bool] = True

    def prepare(self, lesson: "Lesson") -> None:
        pass
