"""Many long integer vectors, a few columns at a time, so that memory stays small."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

_COLUMNS = 4096


def stacked_blocks(
    rows: Sequence[NDArray[np.int16]],
) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Blocks are float64, in which BLAS does exact integer work while sums stay below 2**53."""
    for start in range(0, len(rows[0]), _COLUMNS):
        span = slice(start, start + _COLUMNS)
        yield span, np.stack([row[span] for row in rows], dtype=np.float64)
