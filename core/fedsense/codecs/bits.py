"""Whole numbers of a few bits each, packed into bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed_bytes(count: int, bits: int) -> int:
    return count if bits == 8 else bits * -(-count // 8)


def pack(numbers: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """A plane at a time: the highest bit of every number, then the next. Bytes stay as they are."""
    if bits == 8:
        return numbers.astype(np.uint8)
    planes = [np.packbits(numbers & (1 << bit) != 0) for bit in reversed(range(bits))]
    return np.concatenate([np.zeros(0, np.uint8), *planes])


def unpack(packed: NDArray[np.uint8], count: int, bits: int) -> NDArray[Any]:
    if bits == 8:
        return packed[:count]
    numbers: NDArray[Any] = np.zeros(count, np.uint8 if bits < 8 else np.int64)
    for plane in packed.reshape(bits, -(-count // 8)):
        numbers += numbers
        numbers += np.unpackbits(plane, count=count)
    return numbers
