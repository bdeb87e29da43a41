"""Weights under which a sum over examples shows no single one, and neither do two such sums.

Evidence is exact and linear, so without them a rare class, or the change from one round to the
next, could be read back.
"""

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.fingerprints import identities
from fedsense.spec.data import DataSettings
from fedsense.spec.seeds import generator

# A sum mixes at least this many units, and carries the noise of about as many more.
_FEWEST_UNITS = 8


def units_of(examples: Examples, data: DataSettings) -> NDArray[np.uint64]:
    """A number for each example, which it shares with its copies and with windows that overlap it.
    Those show the same readings, so they hide nothing of each other."""
    _, stretch = np.unique(examples.starts // examples.window, return_inverse=True)
    numbers = np.zeros(len(examples), np.uint64)
    np.add.at(numbers, stretch, identities(examples, data))
    return numbers[stretch]


def blend(units: NDArray[np.uint64], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """A weight for each term of a sum, by its unit and size. With too few units, all are 0."""
    weights, is_used = np.zeros(len(units)), sizes > 0
    names, unit = np.unique(units[is_used], return_inverse=True)
    if len(names) < _FEWEST_UNITS:
        return weights
    totals = np.bincount(unit, sizes[is_used])
    capped = np.minimum(np.sort(totals)[-_FEWEST_UNITS] / totals, 1)
    # Seeded by the units, so that the same sum comes with the same noise, which no averaging over
    # rounds removes, and any other with noise of its own.
    rng = generator("blend", int(units[is_used].sum()))
    signs = rng.permutation(np.resize([-1, 1], len(names)))
    spread = np.sqrt(_FEWEST_UNITS / (_FEWEST_UNITS + len(names)))
    weights[is_used] = (capped * (1 + spread * signs))[unit]
    return weights
