"""Topologies: who sends updates to whom, and how many models a task has."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from fedsense.spec.family import Family
from fedsense.spec.published import Blueprint
from fedsense.wire.model import largest_model_bytes

if TYPE_CHECKING:
    from fedsense.round.intake import Intake
    from fedsense.round.judging import Decision
    from fedsense.round.playing import Round
    from fedsense.round.rulebook import Rulebook
    from fedsense.rules.checks import Check


class Topology(Protocol):
    """Members extend `Star`, and override only what they do differently."""

    # What an audit cannot show under this topology, beyond its usual limits.
    unprovable: ClassVar[tuple[str, ...]]

    @property
    def spare_models(self) -> int:
        """How many more models than the main one a model's file may hold."""
        ...

    def vet(self, rulebook: "Rulebook") -> None:
        """Raises `BadInputError`, with the reason, if the task's other methods cannot work here."""
        ...

    def intake(self, rulebook: "Rulebook") -> "Intake":
        """How its uploads become contributions."""
        ...

    def checks(self, of_the_defence: Sequence["Check"]) -> Sequence["Check"]:
        """Those that the platform runs."""
        ...

    def round_type(self) -> type["Round"]:
        """What worker, auditor and simulator play a closed round with."""
        ...

    def judge(self) -> Callable[..., "Decision"]:
        """`decide`, or what takes its place and its arguments. It must do without torch."""
        ...


TOPOLOGIES = Family[Topology](
    "topology",
    {
        "star": "fedsense.topologies.star:Star",
        "edge": "fedsense.topologies.edges:Edges",
    },
)


def model_file_bytes(blueprint: Blueprint) -> int:
    """A bound on the size of a task's model files, for reading one from a stranger."""
    spare = TOPOLOGIES.pick(blueprint.settings.topology).spare_models
    return largest_model_bytes(blueprint.sizes, spare)
