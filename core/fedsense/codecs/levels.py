"""Numbers in a few bits each: an odd multiple of a step that each block of them shares.

Layers change by very different amounts, so one step for all would spend the bits on the largest.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.codecs import bits as packing
from fedsense.codecs.int16 import fitting_exponent
from fedsense.errors import BadInputError

Bits = Annotated[
    int, Field(ge=1, le=8, title="Bits for each number", description="Fewer are coarser.")
]

_BLOCK = 128
# With fewer bits than this, a step that spans the block's largest number is too long for the rest.
_FINE_BITS = 5
_REFITS = 3


def payload_bytes(count: int, bits: int) -> int:
    return _blocks(count) + packing.packed_bytes(count, bits)


def compress(units: NDArray[np.float32], bits: int) -> tuple[NDArray[np.uint8], int]:
    """A byte for each block's step, and then the codes. The exponent applies to the steps."""
    top, count = (1 << bits) - 1, len(units)
    sizes = np.zeros((_blocks(count), _BLOCK), np.float32)
    np.abs(units, out=sizes.reshape(-1)[:count])
    steps = sizes.max(axis=1, keepdims=True) / top
    for _ in range(_REFITS if bits < _FINE_BITS else 0):
        odd = 2 * _ranks(sizes, steps, top) + 1
        odd.reshape(-1)[count:] = 0
        steps = (np.vecdot(sizes, odd) / np.vecdot(odd, odd))[:, None]

    longest = min(255, np.iinfo(np.int16).max // top)
    exponent = fitting_exponent(float(steps.max()), longest)
    rounding = np.rint if bits < _FINE_BITS else np.ceil
    whole_steps = rounding(steps / 2**exponent).clip(max=longest)
    ranks = _ranks(sizes, whole_steps * 2**exponent, top).reshape(-1)[:count].astype(np.uint8)
    codes = 2 * ranks + (units < 0)
    return np.concatenate([whole_steps[:, 0].astype(np.uint8), packing.pack(codes, bits)]), exponent


def expand(payload: NDArray[np.uint8], count: int, bits: int) -> NDArray[np.int16]:
    """A code's lowest bit is its sign, and with that bit set it is the multiple."""
    steps, packed = np.split(payload, [_blocks(count)])
    if int(steps.max()) * ((1 << bits) - 1) > np.iinfo(np.int16).max:
        raise BadInputError("a block's step is too long for 16 bits")
    codes = packing.unpack(packed, count, bits).astype(np.int16)
    values: NDArray[np.int16] = (codes | 1) * (1 - 2 * (codes & 1))
    values *= np.repeat(steps, _BLOCK)[:count]
    return values


def _ranks(sizes: NDArray[np.float32], steps: NDArray[np.float32], top: int) -> NDArray[np.float32]:
    """Which odd multiple of the step is nearest: 0 for 1, 1 for 3, and so on."""
    ranks: NDArray[Any] = sizes * (0.5 / np.maximum(steps, 1e-6))
    np.minimum(np.floor(ranks, out=ranks), top // 2, out=ranks)
    return ranks


def _blocks(count: int) -> int:
    return -(-count // _BLOCK)
