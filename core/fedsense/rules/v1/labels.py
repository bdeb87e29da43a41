"""Refuses label flipping: updates that were trained with most labels exchanged for others.

Each row of the last layer learns what one class looks like. With labels that have traded places, a
row's change is more like what the model has learnt of another class than of its own. Honest people
confuse a few classes, so the figure is a mean over all of them. Under a class split there is no
figure, as most rows of an update then only mirror the row of its one class.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.v1.class_split import class_rows
from fedsense.rules.v1.figures import LABEL_SWAP, approximate
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import Limit, centre_and_spread, judge_by_average
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record

_ORIGIN, _GROWN = "labels/origin", "grown"
# With fewer, one confused pair is most of them, and wrong labels show in the alignment instead.
_FEWEST_CLASSES = 4
_SOFTNESS, _BALANCINGS = 0.1, 8


class LabelCheck(Record):
    name: ClassVar[str] = "labels"
    needs_reference: ClassVar[bool] = False

    limit: Limit = Limit(spreads=5, least_percent=62)

    def measure(self, context: RoundContext) -> Figures:
        layer = context.class_layer()
        if layer is None or layer.rows < _FEWEST_CLASSES or similarity_in(context).split:
            return {}
        position = class_rows(context.base.sections[WEIGHTS], layer)
        progress = position.astype(np.float64) - context.private_state.setdefault(
            _ORIGIN, position.copy()
        )
        if not progress.any():
            progress = reduce(
                np.add, (_contrasts(class_rows(values, layer)) for values in context.weights)
            )
        learnt = _contrasts(progress)
        swaps = [
            _swap(_contrasts(class_rows(values, layer)) @ learnt.T) for values in context.weights
        ]
        return {LABEL_SWAP: np.array(swaps)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        if LABEL_SWAP not in updates[0].measurement.approximate:
            return [Finding()] * len(updates)
        swaps = approximate(updates, LABEL_SWAP)
        centre, spread = centre_and_spread(swaps)
        # Until the model has learnt something, nobody can honestly disagree with it.
        grown = method_state[_GROWN] = min(method_state.get(_GROWN, ONE // 8) + ONE // 4, ONE)
        # Where people hold different classes, everyone seems to confuse some.
        reach = self.limit.reach(spread, unit=grown + 3 * max(centre, 0))
        excesses = [(swap - centre) * ONE // reach for swap in swaps]
        return judge_by_average(updates, excesses, method_state, Reason.MISLABELLED)


def _contrasts(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Each class's direction, without what all have in common, which changes no prediction."""
    centred = rows - rows.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6))


def _swap(cosines: NDArray[np.float64]) -> float:
    """How much better the best matching of rows to classes is than the true one.

    The matching is Sinkhorn's soft one. Each class is used once, so someone who has only one of
    them gains little.
    """
    shares = np.exp(cosines / _SOFTNESS)
    rows = np.ones(len(cosines))
    for _ in range(_BALANCINGS):
        columns = 1 / (rows @ shares)
        rows = 1 / (shares @ columns)
    return float(rows @ (shares * cosines) @ columns - np.trace(cosines)) / len(cosines)
