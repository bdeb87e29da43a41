"""A number for each example, by which equal ones are found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.spec.data import DataSettings
from fedsense.spec.seeds import generator

# A sine and a cosine, which come after the measured columns.
_COLUMNS_PER_CALENDAR_TERM = 2


def fingerprints(examples: Examples, readings: NDArray[Any]) -> NDArray[np.uint64]:
    """Of the examples' windows onto these columns of their readings.

    Integers wrap, where floats would round by their place in memory.
    """
    bits, rng = readings.view(f"u{readings.itemsize}"), generator("fingerprints")
    rows = np.einsum("ij,j->i", bits, rng.integers(2**64, size=bits.shape[1], dtype=np.uint64))
    total = np.zeros(len(examples), np.uint64)
    for step, key in enumerate(rng.integers(2**64, size=examples.window, dtype=np.uint64)):
        total += rows[examples.starts + step] * (key | np.uint64(1))
    return total


def identities(examples: Examples, data: DataSettings) -> NDArray[np.uint64]:
    """Equal for copies, and along a run of equal examples, which filling a gap can make.

    A value that comes back at a later time is another example.
    """
    values = fingerprints(examples, without_calendar(examples.readings, data))
    if examples.times is None or not len(values):
        return values
    begins = np.r_[True, values[1:] != values[:-1]]
    since = examples.times[begins][begins.cumsum() - 1]
    stamps: NDArray[np.uint64] = since.astype("datetime64[us]").view(np.uint64)
    return values ^ stamps


def without_calendar(readings: NDArray[Any], data: DataSettings) -> NDArray[Any]:
    terms = len(data.calendar) if data.has_columns else 0
    return readings[..., : -_COLUMNS_PER_CALENDAR_TERM * terms or None]
