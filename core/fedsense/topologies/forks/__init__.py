"""Fork and merge (FedFMC): a model for each population of a crowd, and in the end one for all."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from fedsense.errors import BadInputError, NotFoundError
from fedsense.topologies.plainness import expect_plain_methods
from fedsense.topologies.star import Star
from fedsense.wire.cluster_models import ClusterModels
from fedsense.wire.model import Model

if TYPE_CHECKING:
    from fedsense.learner import Learner
    from fedsense.round.judge import Decision
    from fedsense.round.methods import Methods
    from fedsense.round.run import Round


class Forks(Star):
    title: ClassVar[str] = "Fork and merge (FedFMC)"
    summary: ClassVar[str] = (
        "Finds populations that differ and gives each a model, then merges those. Downloads grow "
        "with each group, and people who mislabel alike are paid as a group."
    )
    unprovable: ClassVar[tuple[str, ...]] = (
        "Whether participants chose the group that fits them, and whether a group is a population "
        "or attackers who act alike.",
    )
    pay_terms: ClassVar[tuple[str, ...]] = (
        "You are judged with those who train the same model. If too few do in a round, none of "
        "them is paid.",
    )
    about_export: ClassVar[tuple[str, ...]] = (
        "This is the main model, which all groups share. If the task forked, a group's own model "
        "fits its members better: `fedsense task export ID --group N` writes that.",
    )

    most_groups: int = Field(4, ge=2, le=16, title="Most groups")
    min_members: int = Field(
        3, ge=2, title="Fewest members of a group", description="They are each other's filter."
    )
    merge_percent: int = Field(25, ge=0, le=90, title="Share of the rounds that merge, in percent")
    # By how much a new group's updates must be more alike than any other's is to them, in cosine.
    gap_percent: int = Field(20, ge=1, le=200)
    # The strength of the merge's penalty for forgetting.
    consolidation: float = Field(1.0, ge=0, le=10**6)

    @property
    def spare_models(self) -> int:
        return self.most_groups

    def vet(self, methods: "Methods") -> None:
        expect_plain_methods(methods.settings, "gives each group its own model")
        if methods.settings.kind == "detect":
            raise BadInputError("forks are for forecasts and labels, not for detection")

    def merged_after(self, counted: int, rounds: int, groups: int) -> int:
        """Groups join the main model one a round, or faster if the rounds would run out."""
        merging = rounds * self.merge_percent // 100
        step = counted + 1 - (rounds - merging)
        if step < 1 or not merging:
            return 0
        return min(1 + max(step, -(-step * (groups - 1) // merging)), groups)

    def disclosures(self, leaves: list[str], readers: list[str]) -> tuple[list[str], list[str]]:
        fit = "Which group's model fits your readings best, and its loss on them, are public too."
        return leaves, [*readers, fit]

    def released(self, model: Model, group: int | None = None) -> Model:
        if group is None:
            return model
        groups = ClusterModels.of(model).groups
        if not 0 <= group < len(groups):
            raise NotFoundError(f"that round has the groups 0 to {len(groups) - 1}")
        return groups[group].model

    def equip(self, learner: "Learner") -> None:
        from fedsense.topologies.forks.client import Forking

        learner.route = Forking(learner, self.consolidation)

    def round_type(self) -> type["Round"]:
        from fedsense.topologies.forks.round import ForkedRound

        return ForkedRound

    def judge(self) -> Callable[..., "Decision"]:
        from fedsense.topologies.forks.judge import decide_by_track

        return decide_by_track


def forks_of(methods: "Methods") -> Forks:
    assert isinstance(methods.topology, Forks)
    return methods.topology
