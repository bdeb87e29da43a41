"""Work on runs of coordinates side by side. NumPy lets go of the interpreter while it copies."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

# Memory bandwidth gives out before cores do.
_THREADS = min(os.cpu_count() or 1, 4)


def by_columns(
    length: int, width: int, work: Callable[[slice], NDArray[np.int64]]
) -> NDArray[np.int64]:
    """The results of `work` on each run of `width` coordinates, end to end."""
    if length <= width:
        return work(slice(0, length))
    result = np.empty(length, np.int64)

    def fill(start: int) -> None:
        span = slice(start, min(start + width, length))
        result[span] = work(span)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(fill, range(0, length, width)))
    return result
