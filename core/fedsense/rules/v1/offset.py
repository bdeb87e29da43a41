"""Refuses a classifier's updates that were trained on readings that are all too high or low.

A first layer's weight changes by its bias's change times the input. So the two move together as far
as the inputs lie above zero, which after scaling is the reference's mean. People honestly differ in
some channels, as in how they carry a phone. A faulty zero shifts them all the same way.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.v1.class_split import is_split
from fedsense.rules.v1.figures import approximate
from fedsense.rules.v1.thresholds import Limit, judge_by_average, middle_and_spread
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import Layer
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

# A cosine over very few rows is mostly chance.
_FEWEST_ROWS, _MOST_ROWS = 8, 48
_MOST_EXAMPLES = 2000
# Only part of a fault lies beyond the range of honest offsets, so that part is magnified.
_MAGNIFIED = 3 * ONE // 2
_RANGES: WeakKeyDictionary["Evaluator", tuple[float, float]] = WeakKeyDictionary()


class OffsetCheck(Record):
    name: ClassVar[str] = "offset"
    needs_reference: ClassVar[bool] = False

    limit: Limit = Limit(spreads=2, least_percent=40)

    def measure(self, context: RoundContext) -> Figures:
        """Forecasts are left alone: there, one site's level honestly differs from another's."""
        layer, last = context.first_layer(), context.class_layer()
        if not (layer and layer.bias and last) or layer == last or layer.rows < _FEWEST_ROWS:
            return {}
        if context.reference and layer.columns % context.reference.examples.readings.shape[1]:
            return {}  # It reads patches of an image, and no channels.
        offsets = np.array([_offset(values, layer) for values in context.weights])
        lowest, highest = _of_single_classes(context.reference) if context.reference else (-1, 1)
        return {"offset": offsets, "unexplained": np.abs(offsets - offsets.clip(lowest, highest))}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        if "offset" not in updates[0].measurement.approximate:
            return [Finding()] * len(updates)
        offsets = approximate(updates, "offset")
        unexplained = approximate(updates, "unexplained")
        middle, spread = middle_and_spread(offsets)
        # An offset that one class alone would give has twice the room.
        distances = [
            abs(offset - middle) * (ONE if beyond else ONE // 2)
            for offset, beyond in zip(offsets, unexplained, strict=True)
        ]
        if is_split(updates):
            # The middle is only the largest cluster's, so only what no class explains counts.
            distances = list(map(min, distances, (beyond * _MAGNIFIED for beyond in unexplained)))
        excesses = [distance // self.limit.reach(spread) for distance in distances]
        return judge_by_average(updates, excesses, method_state, Reason.MISCALIBRATED)


def _offset(values: NDArray[np.int16], layer: Layer) -> float:
    """The mean cosine of the change in each input's weights with the change in the biases."""
    rows = slice(None, None, layer.rows // _MOST_ROWS + 1)
    biases = values[layer.bias][rows].astype(np.float64)
    weights = values[layer.span].reshape(layer.rows, -1)[rows].astype(np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->j", weights, weights) * (biases @ biases))
    return float(np.mean(biases @ weights / lengths.clip(min=1)))


def _of_single_classes(reference: "Evaluator") -> tuple[float, float]:
    """The lowest and highest offset of the reference's classes: someone may have only one."""
    if reference not in _RANGES:
        sample = slice(None, None, len(reference.dataset) // _MOST_EXAMPLES + 1)
        inputs, classes = reference.dataset.inputs(sample), reference.dataset.targets[sample]
        readings = (
            inputs[classes == each].flatten(0, 1).double() for each in sorted({*classes.tolist()})
        )
        offsets = [
            float((each.mean(0) / each.square().mean(0).sqrt().clamp(min=1e-6)).mean())
            for each in readings
        ]
        # Adam magnifies an input the more, the steadier it is.
        offsets = [offset * (1 + abs(offset) / 4) for offset in offsets]
        _RANGES[reference] = min(offsets), max(offsets)
    return _RANGES[reference]
