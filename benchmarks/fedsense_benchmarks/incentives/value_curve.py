"""What rounds are worth to the operator, and each owner's quality, from a task's real rounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.errors import BadInputError
from fedsense.rules.integers import ONE
from fedsense.rules.payout.learned import qualities
from fedsense.task.draft import reference_evaluator
from fedsense_lab.fleet import Fleet
from fedsense_lab.simulation import simulate_rounds

Array = NDArray[np.float64]

_RETURNS = np.linspace(0.02, 1, 50)
_HALVES = np.geomspace(0.02, 200, 120)


class Trace(NamedTuple):
    """One run's rounds."""

    # The quality bought in each, as a share of a round in which all have the best.
    bought: Array
    # The share of the first model's loss on the reference data that is gone after each.
    gained: Array
    qualities: dict[str, list[float]]


@dataclass(frozen=True)
class Curve:
    """Each round adds `bought ** returns` to progress, and the gain levels off with progress."""

    returns: float
    half: float
    ceiling: float

    def step(self, bought: Array) -> Array:
        return bought**self.returns

    def gain(self, progress: Array) -> Array:
        return self.ceiling * progress / (progress + self.half)

    def explains(self, trace: Trace) -> float:
        """R²."""
        errors = self.gain(self.step(trace.bought).cumsum()) - trace.gained
        return float(1 - np.mean(errors**2) / trace.gained.var())


def trace_of(fleet: Fleet) -> Trace:
    """The fleet's payout must be `learned`, whose worth is the assessment."""
    reference = reference_evaluator(fleet.draft.definition, fleet.draft.reference)
    if reference is None:
        raise BadInputError("fitting the game takes reference data")
    first, bought, gained = reference.loss(fleet.draft.model.floats), [], []
    by_owner = defaultdict(list)
    for record, model in simulate_rounds(fleet):
        if accepted := [each for each in record.decision.verdicts if each.accepted]:
            assessed = [each / ONE for each in qualities([each.worth for each in accepted])]
            for verdict, quality in zip(accepted, assessed, strict=True):
                by_owner[verdict.name].append(quality)
            bought.append(sum(assessed) / len(fleet.active))
            gained.append(1 - reference.loss(model.floats) / first)
    return Trace(np.array(bought), np.array(gained), dict(by_owner))


def fit_curve(traces: Sequence[Trace]) -> Curve:
    """Least squares: over a grid for the curve's shape, and exactly for its ceiling."""
    gained = np.concatenate([trace.gained for trace in traces])

    def fitted(returns: float, half: float) -> tuple[float, Curve]:
        unit = Curve(returns, half, 1)
        shape = np.concatenate([unit.gain(unit.step(each.bought).cumsum()) for each in traces])
        ceiling = float(shape @ gained / (shape @ shape))
        return float(np.sum((ceiling * shape - gained) ** 2)), Curve(returns, half, ceiling)

    fits = (fitted(*each) for each in product(_RETURNS.tolist(), _HALVES.tolist()))
    curve = min(fits, key=lambda fit: fit[0])[1]
    if curve.ceiling <= 0:
        raise BadInputError("the task's rounds do not lower its loss, so there is nothing to price")
    return curve
