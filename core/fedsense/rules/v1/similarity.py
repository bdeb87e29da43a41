"""Which way each update points: cosines in millionths, from short sketches of the updates.

Every step is exact, or a single IEEE 754 operation, so all machines get the same integers.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import (
    UNIT_BITS,
    WIDTH,
    direction,
    fold,
    hashed_signs,
    millionths,
    seed_from,
    sketch_all,
)
from fedsense.rules.v1.class_split import find_split
from fedsense.wire.layout import WEIGHTS, Layer
from fedsense.wire.tensors import Tensors

Integers = NDArray[np.int64]

_HABIT_WIDTH = 1021
_HABIT_BITS = 14
# An untrained model has much to learn from everyone. Where the first round agrees on the way, no
# honest course is backwards.
_CLEAR_START, _FALSE_START = ONE // 6, -ONE // 16
_SECRET, _ORIGIN, _LAST, _HABIT = (f"bearings/{key}" for key in ("secret", "origin", "last", "of/"))


class Similarity(NamedTuple):
    """For each update, its cosine with..."""

    # each update of the round, itself included;
    pairs: Integers
    # the sum of the other updates' directions;
    others: Integers
    # the model's change in the last round;
    last_step: Integers
    # its change since the task began, plus the median cosine with the other updates;
    course: Integers
    # its author's earlier updates.
    habit: Integers
    # And whether the crowd is split by class, so that no one way is forwards.
    split: bool


def similarity_in(context: RoundContext) -> Similarity:
    """Several checks read it, and the round must go into the histories only once."""
    return context.once(_measure_round)


def _measure_round(context: RoundContext) -> Similarity:
    model, layer = context.base.sections[WEIGHTS], context.class_layer()
    return measure_similarity(context.names, context.weights, model, context.histories, layer)


def measure_similarity(
    names: Sequence[str],
    updates: Iterable[NDArray[np.int16]],
    model: NDArray[np.int32],
    histories: Tensors,
    class_layer: Layer | None = None,
) -> Similarity:
    """Adds the round to the histories. Goes through the updates more than once."""
    first_round = _ORIGIN not in histories
    signs = secret_signs(len(model), updates, histories)
    directions = sketch_all(updates, signs)
    # Sketches of the model may wrap around, and their differences still come out right.
    position = fold(model * signs, WIDTH).astype(np.int32)
    origin, last = histories.setdefault(_ORIGIN, position), histories.get(_LAST, position)
    histories[_LAST] = position

    progress = millionths(directions @ direction(position - origin))
    pairs = millionths(directions @ directions.T)
    # Each row's largest is the update's cosine with itself, so this is the others' median.
    middle = (len(pairs) - 1) // 2
    course = progress + np.partition(pairs, middle, axis=1)[:, middle]
    split = class_layer is not None and find_split(pairs, updates, class_layer, histories)
    clear_start = first_round and not split and np.median(course) > _CLEAR_START
    false_start = _FALSE_START if clear_start else -2 * ONE
    habits = [
        _keep_habit(histories, _HABIT + name, own, int(cosine), false_start)
        for name, own, cosine in zip(names, directions, course, strict=True)
    ]
    total = directions.sum(axis=0)
    return Similarity(
        pairs=pairs,
        others=millionths(np.array([own @ direction(total - own) for own in directions])),
        last_step=millionths(directions @ direction(position - last)),
        course=course,
        habit=np.array(habits),
        split=split,
    )


def secret_signs(
    count: int, updates: Iterable[NDArray[np.int16]], histories: Tensors
) -> NDArray[np.int32]:
    """Whoever knew a sketch's signs could hide things from it. They come from the first round's
    updates, which no participant has seen all of, and stay in the sealed histories."""
    if _SECRET not in histories:
        histories[_SECRET] = np.frombuffer(seed_from(updates), np.uint8)
    return hashed_signs(count, histories[_SECRET].tobytes())


def _keep_habit(
    histories: Tensors, key: str, own: NDArray[np.float64], course: int, false_start: int
) -> int:
    """The cosine with the author's habit: a fading mean of its directions, turned forwards."""
    short = direction(fold(own.astype(np.int64), _HABIT_WIDTH))
    latest = short.astype(np.int32) >> UNIT_BITS - _HABIT_BITS
    if key not in histories:
        histories[key] = (-latest if course < false_start else latest).astype(np.int16)
        return 0
    habit = histories[key].astype(np.int32)
    cosine = int(millionths(short @ direction(habit)))
    # A turn becomes the habit too, but slowly.
    rounds = 4 if course + cosine > 0 else 32
    histories[key] = (habit + (latest - habit + rounds // 2) // rounds).astype(np.int16)
    return cosine
