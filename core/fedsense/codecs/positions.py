"""Rising positions in the Elias-Fano code, whose length does not depend on which they are.

A position's low bits are written out. Its high bits count the zeros before its one in a bit string.
"""

import numpy as np
from numpy.typing import NDArray

from fedsense.codecs import bits
from fedsense.errors import BadInputError


def payload_bytes(count: int, size: int) -> int:
    low, highs = _layout(count, size)
    return bits.packed_bytes(count, low) + bits.packed_bytes(highs, 1)


def pack(positions: NDArray[np.int64], size: int) -> NDArray[np.uint8]:
    low, length = _layout(len(positions), size)
    highs = np.zeros(length, np.bool_)
    highs[(positions >> low) + np.arange(len(positions))] = True
    return np.concatenate([bits.pack(positions & (1 << low) - 1, low), np.packbits(highs)])


def unpack(payload: NDArray[np.uint8], count: int, size: int) -> NDArray[np.int64]:
    low, _ = _layout(count, size)
    lows, packed_highs = np.split(payload, [bits.packed_bytes(count, low)])
    highs = np.flatnonzero(np.unpackbits(packed_highs).view(np.bool_))
    if len(highs) != count:
        raise BadInputError(f"it names {len(highs):,} weights, where {count:,} are expected")
    positions: NDArray[np.int64] = (highs - np.arange(count) << low) + bits.unpack(lows, count, low)
    if positions[-1] >= size or (np.diff(positions) <= 0).any():
        raise BadInputError("its positions do not rise, or lie outside the model")
    return positions


def _layout(count: int, size: int) -> tuple[int, int]:
    """The number of low bits, and the length of the bit string."""
    low = (size // count).bit_length() - 1
    return low, count + (size - 1 >> low)
