"""Topologies: who sends updates to whom, and how many models a task has."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from fedsense.spec.family import Family
from fedsense.spec.published import Blueprint
from fedsense.wire.model import Model, largest_model_bytes

if TYPE_CHECKING:
    from fedsense.learner import Learner
    from fedsense.round.intake import Intake, Reader, Uploads
    from fedsense.round.judge import Decision
    from fedsense.round.methods import Methods
    from fedsense.round.run import Round
    from fedsense.rules.checks import Check, Tally
    from fedsense.rules.verdicts import MeasuredUpdate


class Topology(Protocol):
    """Members extend `Star`, and override only what they do differently."""

    # What an audit cannot show under this topology, beyond its usual limits.
    unprovable: ClassVar[tuple[str, ...]]
    # The `fedsense` command with which people take part.
    command: ClassVar[str]
    seals_uploads: ClassVar[bool]
    # What consent says of pay, beyond the usual.
    pay_terms: ClassVar[tuple[str, ...]]
    # What to know of the model that an export gives by default.
    about_export: ClassVar[tuple[str, ...]]

    @property
    def spare_models(self) -> int:
        """How many more models than the main one a model's file may hold."""
        ...

    def vet(self, methods: "Methods") -> None:
        """Raises `BadInputError`, with the reason, if the task's other methods cannot work here."""
        ...

    def intake(self, methods: "Methods") -> "Intake":
        """How its uploads become contributions."""
        ...

    def checks(self, of_the_defence: Sequence["Check"]) -> Sequence["Check"]:
        """Those that the platform runs."""
        ...

    def disclosures(self, leaves: list[str], readers: list[str]) -> tuple[list[str], list[str]]:
        """What leaves a participant's machine and who can read it, given what does in a star."""
        ...

    def released(self, model: Model, group: int | None = None) -> Model:
        """What an operator takes away of a round's model file. Raises if there is none such."""
        ...

    def equip(self, learner: "Learner") -> None:
        """Readies a participant's learner, before its first round."""
        ...

    def public_cases(
        self,
        methods: "Methods",
        uploads: "Uploads",
        read: "Reader",
        tallies: Mapping[str, "Tally"],
    ) -> Sequence["MeasuredUpdate"]:
        """What anyone can measure, of uploads that are not sealed."""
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
        "coalitions": "fedsense.topologies.coalitions:Coalitions",
        "forks": "fedsense.topologies.forks:Forks",
    },
)


def model_file_bytes(blueprint: Blueprint) -> int:
    """A bound on the size of a task's model files, for reading one from a stranger."""
    spare = blueprint.method(TOPOLOGIES).spare_models
    return largest_model_bytes(blueprint.sizes, spare)
