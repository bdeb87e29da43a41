"""Whether a classifier's crowd is split by class.

Someone who holds one or two classes teaches little but "more of mine, less of the rest". Where most
updates are so narrow and fall into camps, the round has no centre: a small camp points against the
others and harms the reference just as wrong labels do, and a camp's members repeat each other.

Every step is in integers, so all machines decide alike.
"""

from collections.abc import Iterable, Sequence
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.integers import ONE, core_of, median
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.wire.layout import Layer
from fedsense.wire.tensors import Tensors

_FINDING = "split/finding"
_APART, _OPPOSED = ONE // 2, -ONE // 20
_BEYOND_EVEN, _FOR_EACH_CLASS, _NARROW_ENOUGH = 7 * ONE // 60, ONE // 11, 4 * ONE // 5
_MOST_CLASSES, _MOST_COLUMNS = 128, 256


def find_split(
    pairs: NDArray[np.int64], updates: Iterable[NDArray[np.int16]], layer: Layer, histories: Tensors
) -> bool:
    """A trained model blurs the camps, so the finding stands until a round is twice as large."""
    split, heard = histories.get(_FINDING, (False, 0))
    if len(pairs) >= 2 * heard:
        split = _has_camps(pairs) and _usual_narrowness(updates, layer) > _narrow(layer.rows)
        histories[_FINDING] = np.array([split, len(pairs)], np.int32)
    return bool(split)


def is_split(cases: Sequence[MeasuredUpdate]) -> bool:
    """The course check measures `favour` only in a split crowd."""
    return "favour" in cases[0].measurement.exact


def class_rows(values: NDArray[Any], layer: Layer) -> NDArray[Any]:
    """The last layer, or a sample of a large one."""
    matrix = values[layer.span].reshape(layer.rows, -1)
    return matrix[:: layer.rows // _MOST_CLASSES + 1, :: layer.columns // _MOST_COLUMNS + 1]


def favour(values: NDArray[np.int16], layer: Layer) -> int:
    """The skewness of the change in the biases: above 0 where few classes gain and many lose."""
    if layer.bias is None:
        return 0
    changes = _centred(values[layer.bias]).tolist()
    return ONE * sum(it**3 for it in changes) // max(isqrt(sum(it**2 for it in changes) ** 3), 1)


def _has_camps(pairs: NDArray[np.int64]) -> bool:
    """Whether most updates are far from more than a third of the round, which is more than
    attackers may be: far beside their nearest tenth, or pointing away."""
    ranked, count = np.sort(pairs, axis=1), len(pairs)
    far, near = ranked[:, count // 3], ranked[:, -min(max(count // 10, 2), count)]
    return 2 * int(np.sum((near - far > _APART) | (far < _OPPOSED))) > count


def _narrow(classes: int) -> int:
    """Clearly beyond an update that teaches all classes evenly. And the more classes there are,
    the less often a direction is wrong by chance, so the narrower it must be."""
    even = ONE // max(classes - 1, 1)
    return min(max(even + _BEYOND_EVEN, classes * _FOR_EACH_CLASS), _NARROW_ENOUGH)


def _usual_narrowness(updates: Iterable[NDArray[np.int16]], layer: Layer) -> int:
    """Attackers may want the crowd to seem split or whole, so neither end counts."""
    return median(core_of([_narrowness(class_rows(values, layer)) for values in updates]))


def _narrowness(rows: NDArray[np.int16]) -> int:
    """One over the number of patterns among the rows, counted by their energy."""
    centred = _centred(rows)
    gram = centred @ centred.T
    gram //= int(gram.trace()) // ONE + 1
    return int((gram * gram).sum()) * ONE // max(int(gram.trace()) ** 2, 1)


def _centred(rows: NDArray[np.int16]) -> NDArray[np.int64]:
    """Less what all classes have in common, which changes no prediction."""
    whole = rows.astype(np.int64)
    return np.asarray(len(whole) * whole - whole.sum(axis=0))
