"""Work on runs of coordinates side by side."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedsense.threads import parallel_map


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

    parallel_map(fill, range(0, length, width))
    return result
