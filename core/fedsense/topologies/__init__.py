"""Topologies: who sends updates to whom, and how many models a task has. They are a seam."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from fedsense.round.methods import Methods
from fedsense.round.open import UploadProtocol
from fedsense.round.report import Decision, RoundResult
from fedsense.round.state import PublicState, RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.family import Family
from fedsense.spec.published import TaskDefinition
from fedsense.wire.model import Model, largest_model_bytes

if TYPE_CHECKING:
    from fedsense.learner import Learner


@dataclass(frozen=True)
class Notices:
    """What people are told about a topology, where it differs from a star."""

    # The `fedsense` command with which they take part.
    command: str = "join"
    pay: tuple[str, ...] = ()
    # What leaves a participant's machine and who can read it, in place of the usual text.
    leaves: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    # What is public besides.
    also_public: tuple[str, ...] = ()
    export: tuple[str, ...] = ()
    # What an audit cannot show.
    unprovable: tuple[str, ...] = ()


class Topology(Protocol):
    """`Star` is the default, and the others extend it."""

    notices: ClassVar[Notices]
    # Whether the platform keeps a model that the rounds improve.
    has_global_model: ClassVar[bool]

    def uploads(self, definition: TaskDefinition) -> UploadProtocol: ...

    def run_round(self, methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
        """By calling `fedsense.round.run.run_round`, or its stages."""
        ...

    def replay_decision(
        self,
        methods: Methods,
        public_state: PublicState,
        updates: Sequence[MeasuredUpdate],
        worth: Mapping[str, int],
        participation: Participation,
    ) -> Decision:
        """What `run_round` decides from these figures. It must do without torch."""
        ...

    @property
    def extra_models(self) -> int:
        """How many models beside the main one a model's file may hold."""
        ...

    def equip(self, learner: "Learner") -> None:
        """Readies a participant's learner, before its first round."""
        ...

    def exported(self, model: Model, group: int | None = None) -> Model:
        """What an operator takes away of a round's model file. Raises if there is none such."""
        ...


TOPOLOGIES = Family[Topology](
    "topology",
    {
        "star": "fedsense.topologies.star:Star",
        "edge": "fedsense.topologies.edges.topology:Edges",
        "coalitions": "fedsense.topologies.coalitions.topology:Coalitions",
        "forks": "fedsense.topologies.forks.topology:Forks",
    },
)


def topology_of(definition: TaskDefinition) -> Topology:
    return definition.method(TOPOLOGIES)


def model_file_bytes(definition: TaskDefinition) -> int:
    """A bound on the size of a task's model files, for reading one from a stranger."""
    return largest_model_bytes(definition.sizes, topology_of(definition).extra_models)
