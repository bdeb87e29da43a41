"""Count sketches of updates, for cosines that are cheap and equal on every machine.

Every step is exact, or a single IEEE 754 operation.
"""

import math
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.projections import hashed_signs
from fedsense.rules.integers import ONE
from fedsense.wire.tensors import Tensors

# A sketch's cosines are off by about 1/sqrt(width). The width is prime, so that the rows of a layer
# do not fold onto each other.
WIDTH = 8191
# A direction is 2**20 long. The product of two is then exact in float64.
UNIT_BITS = 20
# Where the private state keeps the seed of the signs.
_SECRET = "bearings/secret"


def pairwise_cosines(updates: Sequence[NDArray[np.int16]]) -> NDArray[np.int64]:
    """In millionths."""
    directions = sketch_all(updates, hashed_signs(len(updates[0]), seed_from(updates)))
    return millionths(directions @ directions.T)


def sketch_all(
    updates: Iterable[NDArray[np.int16]], signs: NDArray[np.int32]
) -> NDArray[np.float64]:
    """A row for each update: the direction of its sketch."""
    return np.stack([direction(fold(values * signs, WIDTH)) for values in updates])


def seed_from(updates: Iterable[NDArray[np.int16]]) -> bytes:
    """Whoever knew a sketch's signs could hide things from it, and nobody has seen all updates."""
    samples = (values[:: len(values) // WIDTH + 1].tobytes() for values in updates)
    return sha256(b"".join(samples)).digest()


def secret_signs(
    count: int, updates: Iterable[NDArray[np.int16]], private_state: Tensors
) -> NDArray[np.int32]:
    """Their seed comes from the first round's updates, and stays in the private state."""
    if _SECRET not in private_state:
        private_state[_SECRET] = np.frombuffer(seed_from(updates), np.uint8)
    return hashed_signs(count, private_state[_SECRET].tobytes())


def fold(values: NDArray[Any], width: int) -> NDArray[np.int64]:
    """The sum of the values' consecutive runs of `width`, added in their own type."""
    if len(values) <= width:
        return values.astype(np.int64)
    whole = len(values) - len(values) % width
    folded: NDArray[Any] = values[:whole].reshape(-1, width).sum(axis=0, dtype=values.dtype)
    folded[: len(values) - whole] += values[whole:]
    return folded.astype(np.int64)


def direction(vector: NDArray[Any]) -> NDArray[np.float64]:
    """Whole numbers in a vector of length 2**20, or zeros."""
    _, bits = math.frexp(float(np.abs(vector).max()))
    short = np.trunc(vector * 2.0 ** (19 - bits))
    return np.asarray(np.trunc(short * (2**UNIT_BITS / math.sqrt(max(short @ short, 1)))))


def millionths(products: NDArray[np.float64]) -> NDArray[np.int64]:
    """Products of directions, as cosines."""
    return products.astype(np.int64) * ONE >> 2 * UNIT_BITS
