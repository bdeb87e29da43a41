"""Detects a class split: a round in which most participants hold only one or two classes.

Their updates raise those classes and lower the rest, so they form clusters. A small cluster then
opposes the others and harms the reference data just as wrong labels would, and its members look
like copies of each other. The other checks allow for that.

Every step is in integers, so all machines decide alike.
"""

from collections.abc import Iterable, Sequence
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.integers import ONE, median, middle_two_thirds
from fedsense.rules.v1.figures import BIAS_SKEW
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.wire.layout import Layer
from fedsense.wire.tensors import Tensors

_ANSWER = "split/finding"
_APART, _OPPOSED = ONE // 2, -ONE // 20
_BEYOND_EVEN, _FOR_EACH_CLASS, _NARROW_ENOUGH = 7 * ONE // 60, ONE // 11, 4 * ONE // 5
_MOST_CLASSES, _MOST_COLUMNS = 128, 256


def find_split(
    pairs: NDArray[np.int64],
    weights: Iterable[NDArray[np.int16]],
    layer: Layer,
    private_state: Tensors,
) -> bool:
    """Training blurs the clusters, so the answer is kept until a round has twice the updates."""
    split, judged_on = private_state.get(_ANSWER, (False, 0))
    if len(pairs) >= 2 * judged_on:
        split = _has_clusters(pairs) and _usual_narrowness(weights, layer) > _narrow(layer.rows)
        private_state[_ANSWER] = np.array([split, len(pairs)], np.int32)
    return bool(split)


def is_split(updates: Sequence[MeasuredUpdate]) -> bool:
    """Judging sees only public figures, and this one is measured only under a class split."""
    return BIAS_SKEW in updates[0].measurement.exact


def class_rows(values: NDArray[Any], layer: Layer) -> NDArray[Any]:
    """The last layer, or a sample of a large one."""
    matrix = values[layer.span].reshape(layer.rows, -1)
    return matrix[:: layer.rows // _MOST_CLASSES + 1, :: layer.columns // _MOST_COLUMNS + 1]


def bias_skew(values: NDArray[np.int16], layer: Layer) -> int:
    """The skewness of the change in the biases: above 0 where few classes gain and many lose."""
    if layer.bias is None:
        return 0
    changes = _centred(values[layer.bias]).tolist()
    return ONE * sum(it**3 for it in changes) // max(isqrt(sum(it**2 for it in changes) ** 3), 1)


def _has_clusters(pairs: NDArray[np.int64]) -> bool:
    """Whether most updates are far from over a third of the round, which is more than the attackers
    can be. Far means opposed, or much less similar than the update's nearest tenth."""
    ranked, count = np.sort(pairs, axis=1), len(pairs)
    far, near = ranked[:, count // 3], ranked[:, -min(max(count // 10, 2), count)]
    return 2 * int(np.sum((near - far > _APART) | (far < _OPPOSED))) > count


def _narrow(classes: int) -> int:
    """The narrowness that shows a split: clearly more than that of an update on all classes. It
    rises with the number of classes, as fewer updates then oppose each other by chance."""
    even = ONE // max(classes - 1, 1)
    return min(max(even + _BEYOND_EVEN, classes * _FOR_EACH_CLASS), _NARROW_ENOUGH)


def _usual_narrowness(weights: Iterable[NDArray[np.int16]], layer: Layer) -> int:
    """Attackers may want to fake a split or to hide one, so both extremes are left out."""
    return median(middle_two_thirds([_narrowness(class_rows(values, layer)) for values in weights]))


def _narrowness(rows: NDArray[np.int16]) -> int:
    """One over the effective rank of the rows."""
    centred = _centred(rows)
    gram = centred @ centred.T
    gram //= int(gram.trace()) // ONE + 1
    return int((gram * gram).sum()) * ONE // max(int(gram.trace()) ** 2, 1)


def _centred(rows: NDArray[np.int16]) -> NDArray[np.int64]:
    """Without what all classes have in common, which changes no prediction."""
    whole = rows.astype(np.int64)
    return np.asarray(len(whole) * whole - whole.sum(axis=0))
