"""The driver of a star, from which the other topologies' drivers inherit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import fmean, median

from fedsense.kinds import ExtraScores
from fedsense.round.contribution import Contribution
from fedsense.round.state import ServerState
from fedsense.rules.verdicts import Member, Reason
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense_client import Platform
from fedsense_lab.clients import Clients
from fedsense_lab.fleet import Fleet, Site
from fedsense_lab.results import Result, RoundRecord, SiteResult, backdoor_success
from fedsense_participant.agent import Agent


class TopologyDriver:
    """In `run`, each process of the fleet has a driver, and they all share `folder`."""

    def __init__(
        self, fleet: Fleet, folder: Path | None = None, clients: Clients | None = None
    ) -> None:
        self.fleet, self.folder, self._clients = fleet, folder, clients or Clients(fleet)

    def clients(self, site: Site) -> Clients:
        return self._clients

    def contribution(self, site: Site, state: ServerState, number: int) -> Contribution:
        """In `simulate`, what the site sends in this round."""
        members = [Member(address=site.address, rows=self.clients(site).learner_of(site).rows)]
        if self.fleet.oracle and site.attacks_in(number):
            # Without blame, so that the oracle still gets an attacker's honest rounds.
            return Contribution(members, Reason.EMPTY)
        return Contribution(members, self.clients(site).update(site, state.model, number))

    def gathered(self, state: ServerState, contributions: list[Contribution]) -> list[Contribution]:
        """In `simulate`, what the platform receives in place of the sites' contributions."""
        return contributions

    def hosting(self, operator: Platform, task: int) -> AbstractContextManager[None]:
        """In `run`, starts any servers that the agents need, for the length of the block."""
        return nullcontext()

    def agent(self, site: Site) -> Callable[..., Agent]:
        """In `run`, what builds the site's agent from the arguments of `Agent`. It is pickled."""
        return Agent

    def model_of(self, site: Site, model: Model) -> Model:
        """The model that the site would predict with, when `model` is the task's latest."""
        return model

    def finished(self, result: Result, records: Sequence[RoundRecord]) -> Result:
        """Adds what the topology has to report."""
        return result

    def scored(self, result: Result, models: Mapping[Site, Model]) -> Result:
        """Rescores the result with each site's own model, on its own test set or the fleet's."""
        definition = self.fleet.draft.definition
        problem = Problem(definition.settings, definition.data_schema)
        sites, sizes, others = [], [], []
        for site, model in models.items():
            test = Evaluator(problem, site.test or self.fleet.test)
            kind, predictions = problem.kind, test.predictions(model.floats)
            score, baseline = kind.score(predictions, test.examples), test.baseline()
            if isinstance(kind, ExtraScores):
                others.append(kind.other_scores(predictions, test.examples))
            sites.append(SiteResult(name=site.name, score=score, baseline=baseline))
            sizes.append(len(test.examples))
        ratios = [site.score / site.baseline for site in sites if site.baseline]
        honest = {model.cid: model for site, model in models.items() if not site.attack}
        backdoors = [backdoor_success(self.fleet, model) for model in honest.values()]
        changes = {
            "other_scores": {
                name: fmean([each[name] for each in others], sizes) for name in result.other_scores
            },
            "backdoor_success": max((it for it in backdoors if it is not None), default=None),
            "score": fmean([site.score for site in sites], sizes),
            "baseline": fmean([site.baseline for site in sites], sizes),
            "sites": sites,
            "median_ratio": median(ratios) if ratios else None,
        }
        return result.model_copy(update=changes)
