"""Readings that are a running total, where the task wants each step's own."""

import numpy as np

from fedsense.data.examples import Mask
from fedsense.data.faults.expected import Expected
from fedsense.data.faults.profiles import RAIN
from fedsense.data.faults.signal import Signal
from fedsense.data.grid import Values

_FEWEST_RISES, _FEWEST_RISES_IN_PART = 16, 48
# A tank or a morning's sun rises for hours, but not for this long.
_FEWEST_DAYS = 2


def counted_steps(signal: Signal, expected: Expected) -> Mask:
    """Those in long stretches that never fall, except to start again from near zero."""
    values, usual = signal.values, expected.reference
    found = np.zeros(len(values), dtype=np.bool_)
    if not usual or expected.profile.is_steady or (usual.falls is not None and usual.falls < 0.3):
        return found
    before, after = values[:-1], values[1:]
    is_fall = after < before
    # A step's mean may be of readings from both sides of a reset, so that it falls twice.
    is_reset = is_fall & (after <= before / 2) & (after >= 0)
    is_ordinary = is_fall & ~is_reset & ~np.append(is_reset[1:], False)
    starts = np.append(0, np.flatnonzero(is_ordinary) + 1)
    ends = np.append(starts[1:], len(values))
    rises = np.add.reduceat(np.append(after > before, False), starts, dtype=np.int64)
    falls = np.add.reduceat(np.append(is_fall, False), starts, dtype=np.int64)
    fewest = _FEWEST_RISES if len(starts) == 1 else _FEWEST_RISES_IN_PART
    if expected.profile is RAIN and len(starts) == 1 and _stays_up(values):
        return ~found
    for at in np.flatnonzero((rises >= fewest) & (falls <= rises / 3)):
        part = signal[starts[at] : ends[at]]
        # A slow movement rises too, and an hour starts again, so the size must usually tell.
        is_whole = len(part) > 0.9 * len(values) and usual.falls is not None
        is_larger = is_whole or part.values.max() > 1.5 * max(usual.high, -usual.low)
        is_long = part.days >= _FEWEST_DAYS or part.usual[0] > 10 * usual.high > 0
        found[starts[at] : ends[at]] = is_larger and is_long
    return found


def _stays_up(values: Values) -> bool:
    """A dry month gives a total few rises. But rain itself seldom repeats the step before."""
    is_wet, changes = values[1:] > 0, np.diff(values)
    repeats = np.count_nonzero(is_wet & (changes == 0))
    return bool(
        repeats >= max(24, 0.7 * is_wet.sum()) and (changes > 0).sum() >= 2 + (changes < 0).sum()
    )
