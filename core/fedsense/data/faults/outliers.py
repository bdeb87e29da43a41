"""Single readings that cannot be right: an error code, or a value past the limits."""

import numpy as np

from fedsense.data.faults.expected import Expected
from fedsense.data.faults.signal import Signal

_FEWEST_REPEATS = 5
# Of the steps: a code far from the other readings, and a value among them that keeps coming back.
_FAR_SHARE, _NEAR_SHARE = 0.02, 0.3


def error_code(signal: Signal, expected: Expected) -> float | None:
    """A value that keeps coming back, and is no reading."""
    usual = expected.reference
    if not usual or usual.high <= usual.low or not len(signal):
        return None
    values, counts = np.unique(signal.sample, return_counts=True)
    for at in np.argsort(-counts)[:5]:
        value, share = float(values[at]), counts[at] / len(signal.sample)
        others = signal.sample[signal.sample != value]
        if share < _FAR_SHARE or counts[at] < _FEWEST_REPEATS or len(others) < 24:
            continue
        if expected.rests_at(value):
            continue
        low, high = np.quantile(others, [0.02, 0.98])
        low, high = min(low, usual.low), max(high, usual.high)
        margin = (high - low) * (0.5 if expected.profile.is_steady else 3)
        is_far = not low - margin <= value <= high + margin
        # A coarse sensor has other values that are nearly as common.
        is_lone = counts[at] > 10 * np.delete(counts, at).max() and usual.unchanged < 0.2
        if is_far or (is_lone and share >= _NEAR_SHARE and value < 0.9 * usual.high):
            return value
    return None
