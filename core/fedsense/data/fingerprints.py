"""A number for each example, by which equal ones are found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.spec.seeds import generator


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
