"""A linear probe: a fresh linear model on random features of the examples.

It takes one pass and no training, so it goes with every update. A probe of real data predicts the
reference's targets, even if that data has one season or one class. One of other data does not.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.data.projections import random_projection
from fedsense.kinds.dataset import Dataset
from fedsense.training.blending import blend, units_of
from fedsense.training.problem import Problem
from fedsense.training.vitals import Vitals, vitals_of
from fedsense.wire.layout import PROBE_FEATURES

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

Matrix = NDArray[np.float64]

# Of the features: sizes of random mixes of one step's columns, and as many of their changes.
_POOLED = PROBE_FEATURES // 8
# Further outcomes are added onto these.
_MOST_OUTCOMES = 16
_MOST_EXAMPLES = 20_000
_VALUES_AT_ONCE = 1 << 22
# As a share of the features' variance.
_RIDGE = 0.03
# Predictions count as varying by this share of their terms' variance. Where the terms cancel, as a
# crafted probe's can, the rest is rounding, and an auditor's processor would find another skill.
_LEAST_VARIANCE = 1e-6
_VITALS = len(Vitals._fields)


@runtime_checkable
class Probed(Protocol):
    """A kind of task whose targets a probe can predict."""

    @property
    def outcome_count(self) -> int: ...

    def outcomes(self, targets: Tensor) -> NDArray[np.float32]:
        """[examples, outcomes], between -1 and 1. Few that are not 0 make a rare outcome."""
        ...


class Score(NamedTuple):
    """A skill is the correlation of a probe's predictions with the reference's outcomes."""

    # Of the probe's first gradient step, whitened by the reference. One class is enough for this.
    skill: float
    # Of the probe as its author fitted it, which suits readings unlike the reference's.
    fitted_skill: float
    # The size of the readings over that of the reference's.
    magnitude: float
    frozen: float
    order: float


def probe_size(problem: Problem) -> int:
    """0 where the kind of task has no probe."""
    if not isinstance(problem.kind, Probed):
        return 0
    return (2 * PROBE_FEATURES + 1) * min(problem.kind.outcome_count, _MOST_OUTCOMES) + _VITALS


def probe_of(problem: Problem, examples: Examples) -> NDArray[np.float32]:
    """For each outcome, its mean product with each feature and with 1, and then its fitted
    weights. The vitals come last."""
    sample = _thinned(examples)
    features, outcomes = _features_and_outcomes(problem, sample)
    terms, units = np.c_[features, np.ones(len(features))], units_of(sample, problem.settings.data)
    lengths = np.linalg.norm(terms, axis=1)
    weights = np.stack([blend(units, lengths * abs(it)) for it in outcomes.T], axis=1)
    moments = terms.T @ (weights * outcomes)
    # Weighted least squares, as the same noise on the outcomes alone would spoil the fit.
    least = np.where(outcomes != 0, weights, np.inf).min(axis=1)
    least[np.isinf(least)] = 1
    fitted = _fit(terms, outcomes, least) if least.any() else moments[:-1]
    # Skill does not depend on scale, and the three parts share one exponent.
    parts = [part / (np.abs(part).max() or 1) for part in (moments, fitted)]
    vitals = vitals_of(problem, examples)
    # It becomes public, and in full it would be one of the readings.
    vitals = vitals._replace(powers=round(vitals.powers, 1))
    return np.append(np.concatenate(parts), vitals).astype(np.float32)


def _fit(terms: Matrix, outcomes: Matrix, weights: Matrix) -> Matrix:
    moments = terms.T @ (outcomes * weights[:, None]) / weights.sum()
    return _Ridge(terms[:, :-1], weights).weights(moments)


class _Ridge:
    """Ridge regression on these features."""

    def __init__(self, features: Matrix, weights: Matrix | None = None) -> None:
        self.mean = np.average(features, axis=0, weights=weights)
        self.covariance = np.cov(features.T, bias=True, aweights=weights)
        variances = self.covariance.diagonal().copy()
        # Projections share a scale, since a small one holds as much noise as a large one.
        variances[2 * _POOLED :] = variances[2 * _POOLED :].mean()
        self._inverse = np.linalg.inv(self.covariance + np.diag(_RIDGE * variances + 1e-9))

    def centred(self, moments: Matrix) -> Matrix:
        return np.asarray(moments[:-1] - np.outer(self.mean, moments[-1]))

    def weights(self, moments: Matrix) -> Matrix:
        return self._inverse @ self.centred(moments)


class Scorer:
    """Tries probes on the reference."""

    def __init__(self, problem: Problem, reference: Examples) -> None:
        features, outcomes = _features_and_outcomes(problem, _thinned(reference))
        self._ridge, self._spreads = _Ridge(features), outcomes.std(axis=0)
        moments = np.c_[features, np.ones(len(features))].T @ outcomes / len(features)
        self._covariances = self._ridge.centred(moments)
        self._vitals = vitals_of(problem, reference)
        skill = self._skill(self._ridge.weights(moments))
        self.own = Score(skill, skill, 1.0, self._vitals.frozen, self._vitals.order)
        self._known: dict[bytes, Score] = {}

    def scores(self, probes: Iterable[NDArray[np.float32]]) -> Iterator[Score]:
        """A probe changes only with its author's data, so the last round's scores are kept."""
        known, self._known = self._known, {}
        for probe in probes:
            key = sha256(probe.tobytes()).digest()
            score = self._known[key] = known.get(key) or self._score(probe)
            yield score

    def _score(self, probe: NDArray[np.float32]) -> Score:
        rows = probe[:-_VITALS].astype(np.float64).reshape(2 * PROBE_FEATURES + 1, -1)
        moments, fitted = np.split(rows, [PROBE_FEATURES + 1])
        powers, frozen, order = probe[-_VITALS:].tolist()
        magnitude = 10 ** float(np.clip(powers - self._vitals.powers, -6, 6))
        skills = self._skill(self._ridge.weights(moments)), self._skill(fitted)
        return Score(*skills, magnitude, frozen, order)

    def _skill(self, weights: Matrix) -> float:
        """Outcomes count by their predictions' variance, so one that it lacks counts for 0."""
        covariance = self._ridge.covariance
        least = _LEAST_VARIANCE * (covariance.diagonal() + 1e-9) @ weights**2
        variances = np.einsum("fo,fo->o", weights, covariance @ weights).clip(min=least)
        covariances = np.einsum("fo,fo->o", weights, self._covariances)
        known = self._spreads > 0
        total = (covariances * np.sqrt(variances))[known] / self._spreads[known]
        return float(total.sum() / (variances[known].sum() or 1))


_SCORERS = WeakKeyDictionary["Evaluator", Scorer]()


def scorer_for(reference: "Evaluator") -> Scorer:
    if reference not in _SCORERS:
        _SCORERS[reference] = Scorer(reference.problem, reference.examples)
    return _SCORERS[reference]


def _thinned(examples: Examples) -> Examples:
    return examples.take(slice(None, None, -(-len(examples) // _MOST_EXAMPLES)))


def _features_and_outcomes(problem: Problem, examples: Examples) -> tuple[Matrix, Matrix]:
    assert isinstance(problem.kind, Probed)
    dataset = problem.kind.dataset(examples)
    outcomes = problem.kind.outcomes(dataset.targets).astype(np.float64)
    parts = range(min(outcomes.shape[1], _MOST_OUTCOMES))
    folded = np.stack([outcomes[:, at::_MOST_OUTCOMES].sum(axis=1) for at in parts], axis=1)
    return _features(dataset, *problem.schema.shape), folded


def _features(dataset: Dataset, steps: int, columns: int) -> Matrix:
    mixes = random_projection(columns, _POOLED, "probe/columns")
    shifts = random_projection(4, _POOLED, "probe/shifts").sum(axis=0) / 2
    projection = random_projection(steps * columns, PROBE_FEATURES - 2 * _POOLED, "probe/window")
    parts = []
    for batch in dataset.passes(_VALUES_AT_ONCE // _POOLED * min(columns, _POOLED)):
        windows = batch.numpy().astype(np.float64)
        mixed = windows @ mixes
        changes = np.abs(np.diff(mixed, axis=1)).sum(axis=1) / max(steps - 1, 1)
        sizes = np.abs(mixed + shifts).mean(axis=1)
        parts.append(np.c_[changes, sizes, windows.reshape(len(windows), -1) @ projection])
    return np.concatenate(parts)
