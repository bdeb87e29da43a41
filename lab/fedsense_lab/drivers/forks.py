"""The result of a fleet that forks: who ended in which group, and how each model does."""

from collections.abc import Sequence

from fedsense.topologies.forks.client import own_choice
from fedsense.wire.cluster_models import ClusterModels
from fedsense.wire.model import Model
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Site
from fedsense_lab.results import Result, RoundRecord, TopologyResult


class ForkDriver(TopologyDriver):
    def model_of(self, site: Site, model: Model) -> Model:
        return self._choice(site, model)[1]

    def finished(self, result: Result, played: Sequence[RoundRecord]) -> Result:
        """A site's own model is the one that fits its training data, the merged one included."""
        assert result.model is not None
        forest = ClusterModels.of(result.model)
        groups: list[list[str]] = [[] for _ in forest.groups]
        own = {}
        for site in self.fleet.active:
            group, own[site] = self._choice(site, result.model)
            groups[group].append(site.name)
        merged = self.scored(result, dict.fromkeys(own, forest.main)).score
        details = TopologyResult(groups=list(filter(None, groups)), merged_score=merged)
        return self.scored(result, own).model_copy(update={"topology": details})

    def _choice(self, site: Site, model: Model) -> tuple[int, Model]:
        return own_choice(model, self.clients(site).learner_of(site))
