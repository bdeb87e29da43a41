"""Topologies: who sends updates to whom, and how many models a task has."""

from typing import TYPE_CHECKING, Protocol

from fedsense.spec.family import Family

if TYPE_CHECKING:
    from fedsense.round.rulebook import Rulebook


class Topology(Protocol):
    """Members extend `Star`, and override only what they do differently."""

    def vet(self, rulebook: "Rulebook") -> None:
        """Raises `BadInputError`, with the reason, if the task's other methods cannot work here."""
        ...


TOPOLOGIES = Family[Topology](
    "topology",
    {
        "star": "fedsense.topologies.star:Star",
    },
)
