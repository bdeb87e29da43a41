"""Trainers: the ways in which a participant may train in a round.

The rules look them up too, and must do without torch, so members import it only for types.
"""

from typing import TYPE_CHECKING, ClassVar, Protocol

from fedsense.spec.family import Family

if TYPE_CHECKING:
    from fedsense.training.lesson import Lesson


class Method(Protocol):
    # Whether the examples shape what is sent through `Lesson.backward` alone.
    reads_only_gradients: ClassVar[bool]

    def prepare(self, lesson: "Lesson") -> None:
        """Alters the lesson before its first step, and after any other hook has."""
        ...


TRAINERS = Family[Method](
    "trainer",
    {
        "fedavg": "fedsense.training.trainers.plain:Plain",
        "fedprox": "fedsense.training.trainers.fedprox:FedProx",
    },
)
