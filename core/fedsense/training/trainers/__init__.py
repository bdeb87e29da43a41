"""Trainers: the ways in which a participant may train in a round.

The rules look them up too, and must do without torch, so members import it only for types.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from fedsense.spec.family import Family

if TYPE_CHECKING:
    from fedsense.training.local_training import LocalTraining


class Trainer(Protocol):
    """`Plain` has a default for all of this. All but `prepare` works in integers."""

    # Whether the examples shape what is sent through `LocalTraining.backward` alone.
    reads_only_gradients: ClassVar[bool]
    # If each update comes with a figure that cannot be checked: what that is, and what it may be.
    claim: ClassVar[str]
    claims: ClassVar[range]
    # Whether a participant who runs out of time sends what it has.
    partial: ClassVar[bool]

    def prepare(self, training: "LocalTraining") -> None:
        """Changes local training before its first step, and after any other hook has."""
        ...

    def emphasis(self, claims: Sequence[int]) -> list[int]:
        """In millionths, at most one: what each accepted update's share is multiplied by."""
        ...

    def pace(self, claims: Sequence[int], times_ms: Sequence[int]) -> int | None:
        """What a round's accepted updates tell of the time that the next will need."""
        ...

    def deadline(self, round_number: int, longest: float, pace: int | None) -> float:
        """In seconds. `pace` is that of the latest round that had one."""
        ...


TRAINERS = Family[Trainer](
    "trainer",
    {
        "fedavg": "fedsense.training.trainers.plain:Plain",
        "fedprox": "fedsense.training.trainers.fedprox:FedProx",
        "scaffold": "fedsense.training.trainers.scaffold:Scaffold",
        "q-fedavg": "fedsense.training.trainers.by_loss:QFedAvg",
        "loadaboost": "fedsense.training.trainers.by_loss:LoAdaBoost",
        "fedfs": "fedsense.training.trainers.fedfs:FedFs",
    },
)
