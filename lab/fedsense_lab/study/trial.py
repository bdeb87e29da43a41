"""One partition and one seed, trained in all three ways."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fedsense.data.examples import Examples, concatenate
from fedsense.errors import BadInputError
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense_lab.fleet import Fleet
from fedsense_lab.partitions import seasons_of
from fedsense_lab.study import arms
from fedsense_lab.study.tuning import Run, best_run, hold_out

FEDERATED, CENTRALISED = ("federated", ""), ("centralised", "")

# An arm, and for a local model its owner's name.
Learner = tuple[str, str]

_MOST_VALIDATION = 4000
_FEWEST_EXAMPLES = 8


class Mark(NamedTuple):
    score: float
    error: float


@dataclass(frozen=True)
class Seat:
    """What one participant gets from each arm, on its test examples."""

    name: str
    examples: int
    tested: int
    baseline: float
    marks: dict[str, Mark]
    # On a seasonal partition, the same for those test examples that are of its own season.
    in_season: dict[str, Mark] | None


@dataclass(frozen=True)
class Trial:
    metric: str
    baseline_name: str
    runs: dict[Learner, Run]
    seats: list[Seat]


def run_trial(
    whole: Fleet,
    rates: Sequence[float],
    tuned: Mapping[Learner, float],
    on_run: Callable[[float], object],
) -> Trial:
    """A learner that is not yet `tuned` tries all the rates. `on_run` hears each run's share."""
    blueprint = whole.draft.blueprint
    problem = Problem(blueprint.settings, blueprint.data_schema)
    fleet, held = _without_validation(whole)
    pooled = Evaluator(problem, _thinned(concatenate(list(held.values()))))

    def best(
        learner: Learner, arm: Callable[[Fleet], Iterator[arms.Step]], validation: Evaluator
    ) -> Run:
        def train(lr: float) -> Iterator[arms.Step]:
            yield from arm(arms.with_rate(fleet, lr))
            on_run(1 / len(fleet.sites) if learner[1] else 1)

        tried = [tuned[learner]] if learner in tuned else rates
        return best_run(train, tried, blueprint.settings.rounds, validation)

    runs = {
        FEDERATED: best(FEDERATED, arms.federated, pooled),
        CENTRALISED: best(CENTRALISED, arms.centralised, pooled),
    }
    for site in fleet.sites:
        # A local model is tuned for the kind of test that it will meet: its own, or everyone's.
        own = Evaluator(problem, _thinned(held[site.name])) if site.test else pooled
        learner = ("local", site.name)
        runs[learner] = best(learner, partial(arms.local, site=site), own)
    seats = list(_seats(problem, whole, runs))
    return Trial(problem.kind.metric, problem.kind.baseline_name, runs, seats)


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
    blueprint = fleet.draft.blueprint
    data = blueprint.settings.data.model_copy(update={"min_windows": 1})
    settings = blueprint.settings.model_copy(update={"data": data})
    draft = replace(fleet.draft, blueprint=blueprint.model_copy(update={"settings": settings}))
    return replace(fleet, sites=sites, draft=draft), held


def _thinned(examples: Examples) -> Examples:
    chosen = np.random.default_rng(0).permutation(len(examples))[:_MOST_VALIDATION]
    return examples.take(np.sort(chosen)).compact()


def _seats(problem: Problem, fleet: Fleet, runs: Mapping[Learner, Run]) -> Iterator[Seat]:
    shared = {learner[0]: runs[learner].model for learner in (FEDERATED, CENTRALISED)}
    common = Evaluator(problem, fleet.test)
    on_common = None
    for site in fleet.active:
        own = {"local": runs["local", site.name].model}
        if site.test:
            test = Evaluator(problem, site.test)
            marks = _marks(test, own | shared)
        else:
            test, on_common = common, on_common or _marks(common, shared)
            marks = _marks(test, own) | on_common
        in_season = None
        if fleet.settings.partition == "season" and len(site.train):
            same = np.flatnonzero(seasons_of(fleet.test) == seasons_of(site.train)[0])
            if len(same):
                in_season = _marks(Evaluator(problem, fleet.test.take(same)), own | shared)
        yield Seat(
            site.name, len(site.train), len(test.examples), test.baseline(), marks, in_season
        )


def _marks(test: Evaluator, models: Mapping[str, Model]) -> dict[str, Mark]:
    predicted = {arm: test.predictions(model.floats) for arm, model in models.items()}
    return {
        arm: Mark(test.kind.score(each, test.examples), test.kind.error(each, test.examples))
        for arm, each in predicted.items()
    }
