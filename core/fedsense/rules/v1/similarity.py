"""Which way each update points: cosines in millionths, from short sketches of the updates.

Every step is exact, or a single IEEE 754 operation, so all machines get the same integers.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256, shake_128
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.integers import ONE
from fedsense.rules.v1.class_split import find_split
from fedsense.wire.layout import Layer
from fedsense.wire.tensors import Tensors

Integers = NDArray[np.int64]

# A sketch's cosines are off by about 1/sqrt(width). Widths are prime, so that the rows of a layer
# do not fold onto each other.
_WIDTH, _HABIT_WIDTH = 8191, 1021
# The length of a direction. Products of two are then exact in float64, and are cosines.
_UNIT_BITS = 20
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
    directions = np.stack([_direction(fold(values * signs, _WIDTH)) for values in updates])
    # Sketches of the model may wrap around, and their differences still come out right.
    position = fold(model * signs, _WIDTH).astype(np.int32)
    origin, last = histories.setdefault(_ORIGIN, position), histories.get(_LAST, position)
    histories[_LAST] = position

    progress = _millionths(directions @ _direction(position - origin))
    pairs = _millionths(directions @ directions.T)
    # Each row's largest is the update's cosine with itself, so this is the others' median.
    middle = (len(pairs) - 1) // 2
    course = progress + np.partition(pairs, middle, axis=1)[:, middle]
    split = class_layer is not None and find_split(pairs, updates, class_layer, histories)
    clear_start = first_round and not split and np.median(course) > _CLEAR_START
    false_start = _FALSE_START if clear_start else -2 * ONE
    habits = [
        _keep_habit(histories, _HABIT + name, direction, int(cosine), false_start)
        for name, direction, cosine in zip(names, directions, course, strict=True)
    ]
    total = directions.sum(axis=0)
    return Similarity(
        pairs=pairs,
        others=_millionths(np.array([own @ _direction(total - own) for own in directions])),
        last_step=_millionths(directions @ _direction(position - last)),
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
        samples = (values[:: len(values) // _WIDTH + 1].tobytes() for values in updates)
        histories[_SECRET] = np.frombuffer(sha256(b"".join(samples)).digest(), np.uint8)
    return hashed_signs(count, histories[_SECRET].tobytes())


@lru_cache(maxsize=4)
def hashed_signs(count: int, seed: bytes) -> NDArray[np.int32]:
    """From a hash, as NumPy does not promise the same random numbers in every release."""
    stream = np.frombuffer(shake_128(seed).digest(count // 8 + 1), np.uint8)
    return np.asarray(2 * np.unpackbits(stream, count=count).astype(np.int32) - 1)


def fold(values: NDArray[Any], width: int) -> Integers:
    """The sum of the values' consecutive runs of `width`, added in their own type."""
    if len(values) <= width:
        return values.astype(np.int64)
    whole = len(values) - len(values) % width
    folded: NDArray[Any] = values[:whole].reshape(-1, width).sum(axis=0, dtype=values.dtype)
    folded[: len(values) - whole] += values[whole:]
    return folded.astype(np.int64)


def _direction(vector: NDArray[Any]) -> NDArray[np.float64]:
    """Whole numbers in a vector of length 2**20, or zeros."""
    _, bits = math.frexp(float(np.abs(vector).max()))
    short = np.trunc(vector * 2.0 ** (19 - bits))
    return np.asarray(np.trunc(short * (2**_UNIT_BITS / math.sqrt(max(short @ short, 1)))))


def _millionths(products: NDArray[np.float64]) -> Integers:
    return products.astype(np.int64) * ONE >> 2 * _UNIT_BITS


def _keep_habit(
    histories: Tensors, key: str, direction: NDArray[np.float64], course: int, false_start: int
) -> int:
    """The cosine with the author's habit: a fading mean of its directions, turned forwards."""
    short = _direction(fold(direction.astype(np.int64), _HABIT_WIDTH))
    latest = short.astype(np.int32) >> _UNIT_BITS - _HABIT_BITS
    if key not in histories:
        histories[key] = (-latest if course < false_start else latest).astype(np.int16)
        return 0
    habit = histories[key].astype(np.int32)
    cosine = int(_millionths(short @ _direction(habit)))
    # A turn becomes the habit too, but slowly.
    rounds = 4 if course + cosine > 0 else 32
    histories[key] = (habit + (latest - habit + rounds // 2) // rounds).astype(np.int16)
    return cosine
