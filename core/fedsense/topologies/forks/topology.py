"""The forks topology, as a task chooses it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from fedsense.errors import NotFoundError
from fedsense.round.methods import Methods
from fedsense.round.report import Decision, RoundResult
from fedsense.round.state import PublicState, RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.needs import Need, Needs
from fedsense.topologies import Notices
from fedsense.topologies.forks.clusters import replay_clusters
from fedsense.topologies.forks.options import ForkOptions
from fedsense.topologies.forks.round import run_clusters
from fedsense.topologies.star import Star
from fedsense.wire.cluster_models import ClusterModels
from fedsense.wire.model import Model

if TYPE_CHECKING:
    from fedsense.learner import Learner


class Forks(ForkOptions, Star):
    title: ClassVar[str] = "Fork and merge (FedFMC)"
    summary: ClassVar[str] = (
        "Finds populations that differ and gives each a model, then merges those. Downloads grow "
        "with each group, and people who mislabel alike are paid as a group."
    )
    notices: ClassVar[Notices] = Notices(
        pay=(
            "You are judged with those who train the same model. If too few do in a round, none "
            "of them is paid.",
        ),
        also_public=(
            "Which group's model fits your readings best, and its loss on them, are public too.",
        ),
        export=(
            "This is the main model, which all groups share. If the task forked, a group's own "
            "model fits its members better: `fedsense task export ID --group N` writes that.",
        ),
        unprovable=(
            "Whether participants chose the group that fits them, and whether a group is a "
            "population or attackers who act alike.",
        ),
    )
    # Each participant tries every group's model on its readings, and says which fits.
    needs: ClassVar[Needs] = frozenset({Need.DATA_WITHOUT_NOISE})
    rules_out: ClassVar[Needs] = frozenset({Need.ONE_MODEL})

    def objections(self, methods: Methods) -> Iterator[str]:
        # By name, since a kind's class loads torch, which a public audit does without.
        if methods.settings.kind == "detect":
            yield "is for forecasts and labels, not for detection"

    def run_round(self, methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
        return run_clusters(self, methods, state, inputs)

    def replay_decision(
        self,
        methods: Methods,
        public_state: PublicState,
        updates: Sequence[MeasuredUpdate],
        worth: Mapping[str, int],
        participation: Participation,
    ) -> Decision:
        return replay_clusters(self, methods, public_state, updates, worth, participation)

    @property
    def extra_models(self) -> int:
        return self.most_groups

    def equip(self, learner: "Learner") -> None:
        from fedsense.topologies.forks.client import ClusterChoice  # It loads torch.

        learner.route = ClusterChoice(learner, self.consolidation)

    def exported(self, model: Model, group: int | None = None) -> Model:
        if group is None:
            return model
        groups = ClusterModels.of(model).groups
        if not 0 <= group < len(groups):
            raise NotFoundError(f"that round has the groups 0 to {len(groups) - 1}")
        return groups[group].model
