"""The driver of forks: it reports who ended in which cluster, and how each model does."""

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

    def finished(self, result: Result, records: Sequence[RoundRecord]) -> Result:
        """A site's own model is the one that fits its training data, the merged one included."""
        assert result.model is not None
        clusters = ClusterModels.of(result.model)
        groups: list[list[str]] = [[] for _ in clusters.groups]
        own = {}
        for site in self.fleet.active:
            group, own[site] = self._choice(site, result.model)
            groups[group].append(site.name)
        merged = self.scored(result, dict.fromkeys(own, clusters.main)).score
        details = {"Score of the merged model": f"{merged:.4g} (this one is exported)"}
        topology = TopologyResult(
            groups=list(filter(None, groups)), merged_score=merged, details=details
        )
        return self.scored(result, own).model_copy(update={"topology": topology})

    def _choice(self, site: Site, model: Model) -> tuple[int, Model]:
        return own_choice(model, self.clients(site).learner_of(site))
