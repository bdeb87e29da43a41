"""Long arrays, made with little fresh memory, which is most of the cost of a large file."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

Number = TypeVar("Number", bound=np.generic)
_BLOCK = 1 << 16


def blocks(count: int) -> Iterator[slice]:
    """Parts that are small enough for the results in between to stay in the processor's cache."""
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def as_array(column: "pl.Series", kind: type[Number]) -> NDArray[Number]:
    """With NaN for a null, and infinity for a number that is too large for `kind`."""
    # polars would copy once to cast, and again to join the chunks.
    chunks = [chunk.to_numpy() for chunk in column.get_chunks()]
    if len(chunks) == 1 and chunks[0].dtype == kind:
        return chunks[0]
    with np.errstate(over="ignore"):
        return np.concatenate(chunks, dtype=kind, casting="unsafe")
