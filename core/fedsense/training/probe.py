"""A linear probe: the first step of a fresh linear model on random features of the examples.

It takes one pass and no training, so it goes with every update. Real data gives a probe that
predicts the reference's targets, even from one season or one class. Other data gives none that does.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.data.fingerprints import fingerprints
from fedsense.kinds.dataset import Dataset
from fedsense.kinds.scaler import measured_columns, untransform
from fedsense.rules.sketches import random_projection
from fedsense.training.problem import Problem
from fedsense.wire.layout import PROBE_FEATURES

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

Matrix = NDArray[np.float64]

# Of the features: sizes of random mixes of one step's columns, and as many of their changes.
_POOLED = PROBE_FEATURES // 8
# Further outcomes are added onto these.
_MOST_OUTCOMES = 16
# The mean of fewer examples could be solved for them, so such an outcome is left out.
_FEWEST_EXAMPLES = 8
_MOST_EXAMPLES = 20_000
_VALUES_AT_ONCE = 1 << 22


@runtime_checkable
class Probed(Protocol):
    """A kind of task whose targets a probe can predict."""

    @property
    def outcome_count(self) -> int: ...

    def outcomes(self, targets: Tensor) -> NDArray[np.float32]:
        """[examples, outcomes], between -1 and 1. Few that are not 0 make a rare outcome."""
        ...


class Score(NamedTuple):
    # The correlation of its predictions with the reference's outcomes.
    skill: float
    # The size of the readings over that of the reference's.
    magnitude: float
    # The share of examples that repeat the one before, less the reference's.
    frozen: float


def probe_size(problem: Problem) -> int:
    """0 where the kind of task has no probe."""
    if not isinstance(problem.kind, Probed):
        return 0
    return (PROBE_FEATURES + 1) * min(problem.kind.outcome_count, _MOST_OUTCOMES) + 2


def probe_of(problem: Problem, examples: Examples) -> NDArray[np.float32]:
    """The mean of each feature and of 1, times each outcome. Then two figures of the readings."""
    features, outcomes = _sample(problem, examples)
    is_rare = np.count_nonzero(outcomes, axis=0) < _FEWEST_EXAMPLES
    moments = np.c_[features, np.ones(len(features))].T @ np.where(is_rare, 0, outcomes)
    return np.append(moments / len(features), _vitals(problem, examples)).astype(np.float32)


class Scorer:
    """Whitens a probe by the reference's features, which makes one step as good as many."""

    def __init__(self, problem: Problem, reference: Examples, ridge: float) -> None:
        features, outcomes = _sample(problem, reference)
        self._mean, self._vitals = features.mean(axis=0), _vitals(problem, reference)
        spreads = features.std(axis=0)
        # Projections share a scale, since a small one holds as much noise as a large one.
        spreads[2 * _POOLED :] = np.sqrt(np.mean(spreads[2 * _POOLED :] ** 2))
        self._scale = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-6)
        features = (features - self._mean) * self._scale
        self._covariance = features.T @ features / len(features)
        self._whitening = np.linalg.inv(self._covariance + ridge * np.eye(PROBE_FEATURES))
        self._own, self._spreads = features.T @ outcomes / len(features), outcomes.std(axis=0)
        self.own_skill = self._skill(self._own)

    def score(self, probe: NDArray[np.float32]) -> Score:
        moments = probe[:-2].astype(np.float64).reshape(PROBE_FEATURES + 1, -1)
        centred = (moments[:-1] - np.outer(self._mean, moments[-1])) * self._scale[:, None]
        powers, frozen = probe[-2:] - self._vitals
        return Score(self._skill(centred), 10 ** float(np.clip(powers, -6, 6)), float(frozen))

    def _skill(self, moments: Matrix) -> float:
        """Outcomes count by the variance of their predictions, so one that it lacks counts for 0."""
        weights = self._whitening @ moments
        variances = np.einsum("fo,fo->o", weights, self._covariance @ weights).clip(min=0)
        covariances = np.einsum("fo,fo->o", weights, self._own)
        known = self._spreads > 0
        total = (covariances * np.sqrt(variances))[known] / self._spreads[known]
        return float(total.sum() / (variances[known].sum() or 1))


_SCORERS = WeakKeyDictionary["Evaluator", dict[float, Scorer]]()


def scorer_for(reference: "Evaluator", ridge: float) -> Scorer:
    scorers = _SCORERS.setdefault(reference, {})
    if ridge not in scorers:
        scorers[ridge] = Scorer(reference.problem, reference.examples, ridge)
    return scorers[ridge]


def _sample(problem: Problem, examples: Examples) -> tuple[Matrix, Matrix]:
    assert isinstance(problem.kind, Probed)
    every = -(-len(examples) // _MOST_EXAMPLES)
    dataset = problem.kind.dataset(examples.take(slice(None, None, every)))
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


def _vitals(problem: Problem, examples: Examples) -> NDArray[np.float64]:
    """The powers of ten by which the median column's large readings pass the scaler's, and the
    share of examples that are frozen."""
    data, scale = problem.settings.data, problem.schema.inputs
    width = examples.readings.shape[1]
    measured = np.broadcast_to(measured_columns(data, examples.categories), width)
    usual = np.broadcast_to(untransform(np.abs(scale.centre) + scale.spread, data), width)
    sample = examples.readings[
        examples.starts[:: -(-len(examples) // _MOST_EXAMPLES)] + examples.window // 2
    ]
    ratios = (np.quantile(np.abs(sample), 0.95, axis=0) / usual)[measured]
    powers = np.median(np.log10(ratios[ratios > 0])) if ratios.any() else 0.0
    numbers = fingerprints(examples, np.ascontiguousarray(examples.readings[:, measured]))
    return np.array([powers, np.sum(numbers[1:] == numbers[:-1]) / len(numbers)])
