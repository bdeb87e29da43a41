"""Whether inputs can be solved for from the updates of someone who only just meets the floor.

Each attack is scored as if it knew which of its guesses are right, which flatters it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.learner import DivergedError, Learner
from fedsense.privacy.floor import floor_of
from fedsense.spec.published import TaskDefinition
from fedsense.spec.seeds import generator
from fedsense.spec.settings import TrainSettings
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import reference_evaluator
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Model
from fedsense_benchmarks.privacy.inversion_attacks import Matrix, divide_by_bias, match_gradients
from fedsense_lab.drafts import with_settings
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate

# A guess counts as the input from this correlation, once the mean input is taken from both.
RECOVERED = 0.95
# Readings are often alike, so it must also be this many times closer than any reference example.
_CLOSER = 2
_PERMUTATIONS = 10_000

CONTROL = "no-floor"
_ONE_STEP = TrainSettings(optimizer="sgd", lr=0.1, batch_size=1, steps=1)
_TRAINING = {
    CONTROL: _ONE_STEP,
    "as-published": None,
    "one-step": _ONE_STEP,
    "steep-steps": TrainSettings(optimizer="sgd", lr=0.5, batch_size=1, steps=512),
    "gentle-steps": TrainSettings(optimizer="sgd", lr=0.001, batch_size=1, epochs=1),
}


class Inversions:
    """Each trial takes two neighbouring stretches of a participant's examples, and trains on each
    in turn. So the same inputs are scored once as members and once as non-members."""

    def __init__(
        self,
        file: Path,
        overrides: Sequence[str],
        trials: int,
        iterations: int,
        *,
        interleaved: bool = False,
    ) -> None:
        """With `interleaved`, one stretch's windows are dealt to both sides by lot. They then share
        its level and shape, and members lead only where a single window shows."""
        self._interleaved = interleaved
        self._fleet = assemble_fleet(read_task_file(file, overrides), simulated=True)
        definition, self._iterations = self._fleet.draft.definition, iterations
        floor = floor_of(definition)
        reference = reference_evaluator(definition, self._fleet.draft.reference)
        if floor is None or reference is None:
            raise BadInputError("the study needs reference data, and a task without local noise")
        self.floor, self._problem = floor, reference.problem
        self._known = self._inputs(reference.examples)
        rng, sites = generator(definition.seed, "inversion"), self._fleet.active
        tries = (self._pair(sites[at % len(sites)].train, rng) for at in range(trials * len(sites)))
        self._pairs = list(islice(filter(None, tries), trials))
        if len(self._pairs) < trials:
            raise BadInputError("the study needs a participant that meets the floor twice over")

    def results(self, cases: Sequence[str], models: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Counts of inputs, over all trials. Training that diverges sends nothing, and has none.

        `p` is how likely members would lead by so much if the trials' leads had random signs.
        """
        for name in models:
            model = self._fleet.draft.model if name == "first" else self._last_model
            for case in cases:
                trials = np.array([self._trial(case, model, *pair) for pair in self._pairs])
                keys = ("inputs", "analytic", "optimised", "recovered", "by_chance")
                counts = dict(zip(keys, trials.sum(axis=0).tolist(), strict=True))
                p = _chance_of(trials[:, -2] - trials[:, -1])
                yield {"model": name, "training": case, **counts, "p": p}

    @cached_property
    def _last_model(self) -> Model:
        model = simulate(self._fleet).model
        assert model is not None
        return model

    def _pair(self, own: Examples, rng: np.random.Generator) -> tuple[Examples, Examples] | None:
        """Of one size, at which each only just meets the floor."""
        places, half = np.arange(len(own)), len(own) // 2
        own = own.take(np.roll(places, rng.integers(len(own))))
        if not _overlaps(own):
            before, after = map(own.take, np.split(rng.permutation(places), [half]))
        elif self._interleaved:
            before, after = map(own.take, rng.permuted(places[: 2 * half].reshape(-1, 2), axis=1).T)
        else:
            # Outwards from the middle, with no reading in common.
            apart = abs(own.starts - own.starts[half - 1]) >= own.window + self.floor.data.horizon
            before, after = own.take(places[:half][::-1]), own.take(places[half:][apart[half:]])
        size = max(map(self._fewest, (before, after)))
        if size > min(len(before), len(after)):
            return None
        return before.take(slice(size)), after.take(slice(size))

    def _fewest(self, own: Examples) -> int:
        counts = range(len(own) + 1)
        return bisect_left(
            counts, True, 1, key=lambda count: not self.floor.shortfall(own.take(slice(count)))
        )

    def _trial(self, case: str, model: Model, one: Examples, other: Examples) -> list[int]:
        if case == CONTROL:
            one, other = one.take(slice(-1, None)), other.take(slice(-1, None))
        turns = self._attack(case, model, one, other), self._attack(case, model, other, one)
        return [first + second for first, second in zip(*turns, strict=True)]

    def _attack(self, case: str, model: Model, held: Examples, unused: Examples) -> list[int]:
        definition, members = self._with(_TRAINING[case]), self._inputs(held)
        learner = Learner(definition, held, "victim")
        # A detector trains on images that are zoomed and tinted at random.
        seen: list[Matrix] = []
        if case == CONTROL:
            learner.floor_training = None
            learner.network.module.register_forward_pre_hook(
                lambda _, inputs: seen.append(inputs[0].cpu().double().numpy())
            )
        try:
            change = learner.update(model, 1).floats()[WEIGHTS]
        except DivergedError:
            return [0] * 5
        members = self._measured(seen[0]) if seen else members
        # Several steps act most like one gradient that is taken half-way (Zhu et al., 2023).
        along = 0 if definition.settings.train.steps == 1 else 0.5
        at = model.floats | {WEIGHTS: model.floats[WEIGHTS] + np.float32(along) * change}
        size = int(np.prod(self._problem.schema.shape))
        analytic = divide_by_bias(self._problem.network(), change, size)
        optimised = np.concatenate([
            match_gradients(self._problem, at, change, held, self._iterations, as_series=as_series)
            for as_series in sorted({False, _overlaps(held)})
        ])  # fmt: skip
        both = np.concatenate([analytic, optimised])
        found = [self._recovered(members, guesses) for guesses in (analytic, optimised, both)]
        return [len(held), *found, self._recovered(self._inputs(unused), both)]

    def _with(self, train: TrainSettings | None) -> TaskDefinition:
        definition = self._fleet.draft.definition
        own = definition.settings.train
        loss = {"loss": own.loss, "huber_delta": own.huber_delta}
        train = train.model_copy(update=loss) if train else own
        return with_settings(self._fleet.draft, train=train).definition

    def _recovered(self, inputs: Matrix, guesses: Matrix) -> int:
        if not len(guesses):
            return 0
        centre = self._known.mean(axis=0)
        best, known = (
            correlations(inputs - centre, each - centre).max(axis=1)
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


def _overlaps(examples: Examples) -> bool:
    return bool((np.diff(np.sort(examples.starts)) < examples.window).any())


def _chance_of(leads: Matrix) -> float:
    """A one-sided permutation test."""
    signs = generator("signs").choice([-1, 1], (_PERMUTATIONS, len(leads)))
    return float(np.mean(signs @ leads >= leads.sum()))


def correlations(inputs: Matrix, guesses: Matrix) -> Matrix:
    """[inputs, guesses]"""
    lengths = np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(guesses, axis=1))
    cosines: Matrix = inputs @ guesses.T / np.maximum(lengths, 1e-300)
    return cosines
