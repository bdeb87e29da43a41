"""Random signs and projections that are the same on every machine."""

import math
from functools import lru_cache
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray


def random_projection(inputs: int, outputs: int, purpose: str) -> NDArray[np.float64]:
    """The same for everyone. Each column has a length of 1."""
    signs = hashed_signs.__wrapped__(inputs * outputs, purpose.encode())
    return signs.reshape(inputs, outputs) / math.sqrt(inputs)


@lru_cache(maxsize=4)
def hashed_signs(count: int, seed: bytes) -> NDArray[np.int32]:
    """From a hash, as NumPy does not promise the same random numbers in every release."""
    stream = np.frombuffer(shake_128(seed).digest(count // 8 + 1), np.uint8)
    return np.asarray(2 * np.unpackbits(stream, count=count).astype(np.int32) - 1)
