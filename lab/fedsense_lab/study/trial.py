"""One partition and one seed, trained in all three ways."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fedsense.data.examples import Examples, concatenate
from fedsense.errors import BadInputError
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Floats
from fedsense_lab.fleet import Fleet, Site
from fedsense_lab.partitions import seasons_of
from fedsense_lab.study import arms
from fedsense_lab.study.search import Run, best_run, error_of, hold_out

FEDERATED, CENTRALISED = ("federated", ""), ("centralised", "")

# An arm, and for a local model its owner's name.
RunKey = tuple[str, str]

_MOST_VALIDATION = 4000
_FEWEST_EXAMPLES = 8


class Score(NamedTuple):
    score: float
    error: float


@dataclass(frozen=True)
class SiteScores:
    """What one participant gets from each arm, on its test examples."""

    name: str
    examples: int
    tested: int
    baseline: float
    scores_by_arm: dict[str, Score]
    # On a seasonal partition, the same for those test examples that are of its own season.
    in_season: dict[str, Score] | None


@dataclass(frozen=True)
class Trial:
    metric: str
    baseline_name: str
    runs: dict[RunKey, Run]
    site_scores: list[SiteScores]


def run_trial(
    whole: Fleet,
    rates: Sequence[float],
    tuned: Mapping[RunKey, float],
    on_run: Callable[[float], object],
) -> Trial:
    """A model with no `tuned` rate tries all the rates. `on_run` is told of the progress."""
    definition = whole.draft.definition
    problem = Problem(definition.settings, definition.data_schema)
    fleet, held = _without_validation(whole)
    pooled = Evaluator(problem, _thinned(concatenate(list(held.values()))))

    def validation(site: Site) -> Evaluator:
        """Like the test that the site will meet: its own, or everyone's."""
        return Evaluator(problem, _thinned(held[site.name])) if site.test else pooled

    def validate_shared(step: arms.Step) -> float:
        if not step.own:
            return error_of(pooled, step.model)
        return fmean(error_of(validation(site), step.model_of(site)) for site in fleet.sites)

    def best(
        key: RunKey,
        arm: Callable[[Fleet], Iterator[arms.Step]],
        validate: Callable[[arms.Step], float],
    ) -> Run:
        def train(lr: float) -> Iterator[arms.Step]:
            yield from arm(arms.with_rate(fleet, lr))
            on_run(1 / len(fleet.sites) if key[1] else 1)

        tried = [tuned[key]] if key in tuned else rates
        return best_run(train, tried, definition.settings.rounds, validate)

    runs = {
        FEDERATED: best(FEDERATED, arms.federated, validate_shared),
        CENTRALISED: best(CENTRALISED, arms.centralised, validate_shared),
    }
    for site in fleet.sites:
        validate = partial(_error_on, validation(site))
        runs["local", site.name] = best(
            ("local", site.name), partial(arms.local, site=site), validate
        )
    site_scores = list(_site_scores(problem, whole, runs))
    return Trial(problem.kind.metric, problem.kind.baseline_name, runs, site_scores)


def _error_on(validation: Evaluator, step: arms.Step) -> float:
    return error_of(validation, step.model)


def _without_validation(fleet: Fleet) -> tuple[Fleet, dict[str, Examples]]:
    sites, held = [], {}
    for site in fleet.active:
        if len(site.train) < _FEWEST_EXAMPLES:
            raise BadInputError(
                f"{site.name} has {len(site.train)} examples, and a study needs {_FEWEST_EXAMPLES} "
                "to hold some out: raise data.min_windows, or lower fleet.size"
            )
        train, held[site.name] = hold_out(site.train)
        sites.append(replace(site, train=train))
    # Whoever had enough examples before still takes part.
    return replace(fleet, sites=sites, all_take_part=True), held


def _thinned(examples: Examples) -> Examples:
    chosen = np.random.default_rng(0).permutation(len(examples))[:_MOST_VALIDATION]
    return examples.take(np.sort(chosen)).compact()


def _site_scores(
    problem: Problem, fleet: Fleet, runs: Mapping[RunKey, Run]
) -> Iterator[SiteScores]:
    common = _Test(problem, fleet.test)
    for site in fleet.active:
        keys = (("local", site.name), FEDERATED, CENTRALISED)
        models = {key[0]: runs[key].step.model_of(site) for key in keys}
        test = _Test(problem, site.test) if site.test else common
        in_season = None
        if fleet.settings.partition == "season":
            same = np.flatnonzero(seasons_of(fleet.test) == seasons_of(site.train)[0])
            in_season = (
                _Test(problem, fleet.test.take(same)).scores_by_arm(models) if len(same) else None
            )
        sizes = len(site.train), len(test.examples)
        yield SiteScores(site.name, *sizes, test.baseline(), test.scores_by_arm(models), in_season)


class _Test(Evaluator):
    """A test set that scores a model only once, however many participants use it."""

    def __init__(self, problem: Problem, examples: Examples) -> None:
        super().__init__(problem, examples)
        self._known: dict[int, Score] = {}

    def scores_by_arm(self, models: Mapping[str, Floats]) -> dict[str, Score]:
        for model in models.values():
            if id(model) not in self._known:
                found = self.predictions(model), self.examples
                self._known[id(model)] = Score(self.kind.score(*found), self.kind.error(*found))
        return {arm: self._known[id(model)] for arm, model in models.items()}
