"""Whether inputs can be solved for from the updates of someone who only just meets the floor.

Each attack is scored as if it knew which of its guesses are right, which flatters it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.privacy.floor import floor_of
from fedsense.round.drafting import reference_evaluator
from fedsense.spec.published import Blueprint
from fedsense.spec.settings import TrainSettings
from fedsense.spec.task_file import read_task_file
from fedsense.training.learner import DivergedError, Learner
from fedsense.training.problem import Problem
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Model
from fedsense_lab.bench.inversion_attacks import Matrix, divide_by_bias, match_gradients
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate

# A guess counts as the input from this correlation, once the mean input is taken from both.
RECOVERED = 0.95
# Readings are often alike, so it must also be this many times closer than any reference example.
_CLOSER = 2

CONTROL = "no-floor"
_CONTROL_EXAMPLES = 4
_ONE_STEP = TrainSettings(optimizer="sgd", lr=0.1, batch_size=1, steps=1)
_TRAINING = {
    CONTROL: _ONE_STEP.model_copy(update={"batch_size": _CONTROL_EXAMPLES}),
    "as-published": None,
    "one-step": _ONE_STEP,
    "steep-steps": TrainSettings(optimizer="sgd", lr=0.5, batch_size=1, steps=512),
    "gentle-steps": TrainSettings(optimizer="sgd", lr=0.001, batch_size=1, epochs=1),
}


@dataclass(frozen=True, eq=False)
class _Victim:
    held: Examples
    # As many of its examples again, which it does not train on.
    unused: Examples


class Inversions:
    def __init__(self, file: Path, overrides: Sequence[str], victims: int, iterations: int) -> None:
        self._fleet = assemble_fleet(read_task_file(file, overrides), simulated=True)
        blueprint, self._iterations = self._fleet.draft.blueprint, iterations
        floor = floor_of(blueprint)
        reference = reference_evaluator(blueprint, self._fleet.draft.reference)
        if floor is None or reference is None:
            raise BadInputError("the study needs reference data, and a task without local noise")
        self.floor, self._problem = floor, Problem(blueprint.settings, blueprint.data_schema)
        self._known = self._inputs(reference.examples)
        self._victims = [self._victim(site.train) for site in self._fleet.active[:victims]]

    def results(self, cases: Sequence[str], models: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Counts of inputs, over all victims. `by_chance` is for the inputs that were not used.

        Training that diverges sends nothing, and so has no inputs.
        """
        for name in models:
            model = self._fleet.draft.model if name == "first" else self._last_model
            for case in cases:
                counts = np.sum([self._attack(case, model, it) for it in self._victims], axis=0)
                keys = ("inputs", "analytic", "optimised", "unused", "by_chance")
                yield {
                    "model": name,
                    "training": case,
                    **dict(zip(keys, counts.tolist(), strict=True)),
                }

    @cached_property
    def _last_model(self) -> Model:
        model = simulate(self._fleet).model
        assert model is not None
        return model

    def _victim(self, own: Examples) -> _Victim:
        fewest = bisect_left(
            range(len(own)),
            True,
            1,
            key=lambda count: not self.floor.shortfall(own.take(slice(count))),
        )
        apart = own.starts >= own.starts[:fewest].max() + own.window + self.floor.data.horizon
        apart |= own.starts + own.window + self.floor.data.horizon <= own.starts[:fewest].min()
        return _Victim(own.take(slice(fewest)), own.take(np.flatnonzero(apart)[:fewest]))

    def _attack(self, case: str, model: Model, victim: _Victim) -> list[int]:
        held, blueprint = victim.held, self._with(_TRAINING[case])
        if case == CONTROL:
            held = held.take(np.linspace(0, len(held) - 1, _CONTROL_EXAMPLES).astype(int))
        learner = Learner(blueprint, held, "victim")
        if case == CONTROL:
            learner.mixing = None
        try:
            change = learner.update(model, 1).floats()[WEIGHTS]
        except DivergedError:
            return [0] * 5
        # Several steps act most like one gradient that is taken half-way (Zhu et al., 2023).
        along = 0 if blueprint.settings.train.steps == 1 else 0.5
        at = model.floats | {WEIGHTS: model.floats[WEIGHTS] + np.float32(along) * change}
        size = int(np.prod(self._problem.schema.shape))
        analytic = divide_by_bias(self._problem.network(), change, size)
        overlaps = len(held.compact().readings) < len(held) * held.window
        optimised = np.concatenate([
            match_gradients(self._problem, at, change, held, self._iterations, as_series=as_series)
            for as_series in sorted({False, overlaps})
        ])  # fmt: skip
        by_chance = self._recovered(victim.unused, np.concatenate([analytic, optimised]))
        found = [self._recovered(held, guesses) for guesses in (analytic, optimised)]
        return [len(held), *found, len(victim.unused), by_chance]

    def _with(self, train: TrainSettings | None) -> Blueprint:
        blueprint = self._fleet.draft.blueprint
        own = blueprint.settings.train
        loss = {"loss": own.loss, "huber_delta": own.huber_delta}
        train = train.model_copy(update=loss) if train else own
        settings = blueprint.settings.model_copy(update={"train": train})
        return blueprint.model_copy(update={"settings": settings})

    def _recovered(self, examples: Examples, guesses: Matrix) -> int:
        if not len(examples) or not len(guesses):
            return 0
        centre = self._known.mean(axis=0)
        inputs = self._inputs(examples) - centre
        best, known = (
            correlations(inputs, each - centre).max(axis=1)
            for each in (self._measured(np.nan_to_num(guesses)), self._known)
        )
        # The square of the share of an input that the guess leaves unexplained.
        is_closer = _CLOSER**2 * (1 - best**2) < 1 - known**2 - 1e-9
        return int(np.sum((best >= RECOVERED) & is_closer))

    def _inputs(self, examples: Examples) -> Matrix:
        return self._measured(self._problem.kind.dataset(examples).inputs().double().numpy())

    def _measured(self, inputs: Matrix) -> Matrix:
        windows = inputs.reshape(-1, *self._problem.schema.shape)
        return self.floor.measured(windows).reshape(len(windows), -1)


def correlations(inputs: Matrix, guesses: Matrix) -> Matrix:
    """[inputs, guesses]"""
    lengths = np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(guesses, axis=1))
    cosines: Matrix = inputs @ guesses.T / np.maximum(lengths, 1e-300)
    return cosines
