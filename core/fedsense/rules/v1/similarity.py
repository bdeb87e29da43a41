"""The cosines that the checks share, in millionths. They are the same on every machine."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.checks import personal_key
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import (
    UNIT_BITS,
    WIDTH,
    direction,
    fold,
    millionths,
    secret_signs,
    sketch_all,
)
from fedsense.rules.v1.class_split import find_split
from fedsense.wire.layout import WEIGHTS, Layer
from fedsense.wire.tensors import Tensors

Integers = NDArray[np.int64]

# The width and precision of the moving average of each participant's directions.
_AVERAGE_WIDTH, _AVERAGE_BITS = 1021, 14
# An untrained model has much to learn from everyone. If the first round agrees on a direction, an
# update that opposes it is taken to be flipped, and its author's average starts from its opposite.
_CLEAR_START, _FALSE_START = ONE // 6, -ONE // 16
_ORIGIN, _LAST = "bearings/origin", "bearings/last"


class Similarity(NamedTuple):
    """For each update, its cosine with..."""

    # each update of the round, itself included;
    pairs: Integers
    # the sum of the other updates' directions;
    others: Integers
    # the model's change in the last round;
    last_step: Integers
    # its change since the task began, plus the median cosine with the other updates;
    alignment: Integers
    # its author's earlier updates.
    self_similarity: Integers
    # And whether the round has a class split, so that no direction is forwards.
    split: bool


def similarity_in(context: RoundContext) -> Similarity:
    """Several checks read it, and the round must go into the private state only once."""
    return context.once(_measure_round)


def _measure_round(context: RoundContext) -> Similarity:
    model, layer = context.base.sections[WEIGHTS], context.class_layer()
    return measure_similarity(context.names, context.weights, model, context.private_state, layer)


def measure_similarity(
    names: Sequence[str],
    updates: Iterable[NDArray[np.int16]],
    model: NDArray[np.int32],
    private_state: Tensors,
    class_layer: Layer | None = None,
) -> Similarity:
    """Adds the round to the private state. Goes through the updates more than once."""
    first_round = _ORIGIN not in private_state
    signs = secret_signs(len(model), updates, private_state)
    directions = sketch_all(updates, signs)
    # Sketches of the model may wrap around, and their differences still come out right.
    position = fold(model * signs, WIDTH).astype(np.int32)
    origin, last = private_state.setdefault(_ORIGIN, position), private_state.get(_LAST, position)
    private_state[_LAST] = position

    progress = millionths(directions @ direction(position - origin))
    pairs = millionths(directions @ directions.T)
    # Each row's largest is the update's cosine with itself, so this is the others' median.
    middle = (len(pairs) - 1) // 2
    alignment = progress + np.partition(pairs, middle, axis=1)[:, middle]
    split = class_layer is not None and find_split(pairs, updates, class_layer, private_state)
    clear_start = first_round and not split and np.median(alignment) > _CLEAR_START
    false_start = _FALSE_START if clear_start else -2 * ONE
    self_similarities = [
        _compare_with_average(
            private_state, personal_key("bearings/of", name), own, int(cosine), false_start
        )
        for name, own, cosine in zip(names, directions, alignment, strict=True)
    ]
    total = directions.sum(axis=0)
    return Similarity(
        pairs=pairs,
        others=millionths(np.array([own @ direction(total - own) for own in directions])),
        last_step=millionths(directions @ direction(position - last)),
        alignment=alignment,
        self_similarity=np.array(self_similarities),
        split=split,
    )


def _compare_with_average(
    private_state: Tensors, key: str, own: NDArray[np.float64], alignment: int, false_start: int
) -> int:
    """The cosine with the moving average of the author's directions, which it then updates."""
    short = direction(fold(own.astype(np.int64), _AVERAGE_WIDTH))
    latest = short.astype(np.int32) >> UNIT_BITS - _AVERAGE_BITS
    if key not in private_state:
        private_state[key] = (-latest if alignment < false_start else latest).astype(np.int16)
        return 0
    average = private_state[key].astype(np.int32)
    cosine = int(millionths(short @ direction(average)))
    # A reversal enters the average too, but slowly.
    rounds = 4 if alignment + cosine > 0 else 32
    private_state[key] = (average + (latest - average + rounds // 2) // rounds).astype(np.int16)
    return cosine
