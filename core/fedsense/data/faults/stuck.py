"""Readings that keep one value for longer than weather explains."""

from math import inf

import numpy as np

from fedsense.data.examples import Indices, Mask
from fedsense.data.faults.expected import Expected
from fedsense.data.faults.profiles import RAIN
from fedsense.data.faults.signal import DAY, Signal, runs

_FEWEST_STEPS, _MOST_IN_A_DAY = 24, 1440
# Days for which a sound sensor may keep a value: one at which it can rest, the zero of a sensor
# that often reads zero, and the least that a sensor can detect.
_REST_DAYS, _ZERO_DAYS, _FLOOR_DAYS = 3.5, 6, 21
_COMMON = 0.1
# A column that repeats itself this often is of a setting or a flag.
_SETTING = 0.8


def stuck_steps(signal: Signal, expected: Expected, hold_seconds: float) -> Mask:
    starts, lengths = runs(signal.values)
    usual = expected.reference
    is_stuck = np.zeros(len(starts), dtype=np.bool_)
    if _is_a_setting(signal, expected):
        return np.repeat(is_stuck, lengths)
    # A recording without dates may have many steps a second, and lasts no day.
    day = DAY / signal.step if signal.has_dates else min(DAY / signal.step, _MOST_IN_A_DAY)
    # A file of one value needs no whole day to show it.
    fewest = max(_FEWEST_STEPS, day / 4 if len(starts) == 1 else day)
    is_long = lengths >= max(fewest, hold_seconds * 1e6 / signal.step + 2)
    kept = np.unique(signal.values[starts[is_long]]).tolist()
    if not usual and len(kept) > 1 and lengths[is_long].sum() > _SETTING * len(signal):
        return np.repeat(is_stuck, lengths)
    # A coarse sensor in a quiet room keeps many of its values for hours, and a few for longer.
    is_pause = ~is_long & (lengths >= max(day / 4, _FEWEST_STEPS / 4))
    is_coarse = expected.profile.is_steady and _is_common(is_pause, lengths, is_long)
    for value in kept:
        is_own = signal.values[starts] == value
        is_common = is_coarse or _is_common(is_own, lengths, is_long)
        days = _days_allowed(value, signal, expected, is_common=is_common)
        is_stuck |= is_own & is_long & (lengths >= days * day)
    return np.repeat(is_stuck, lengths)


def _is_common(which: Mask, lengths: Indices, is_long: Mask) -> bool:
    """Whether these runs take up much of the time between the long ones."""
    return bool(lengths[which & ~is_long].sum() > _COMMON * lengths[~is_long].sum())


def _is_a_setting(signal: Signal, expected: Expected) -> bool:
    """Rain repeats itself as often as a setting does, and so does air from minute to minute."""
    unchanged = expected.reference.unchanged if expected.reference else 0
    is_slow = expected.profile.is_steady and signal.step < DAY / 100 and unchanged < 1
    return unchanged > _SETTING and expected.profile is not RAIN and not is_slow


def _days_allowed(value: float, signal: Signal, expected: Expected, *, is_common: bool) -> float:
    """`is_common` says that the sensor often reads the value in between, as a coarse one does."""
    usual, rests = expected.reference, expected.rests_at(value)
    if expected.profile is RAIN:
        return inf if rests else 0
    if not value and rests:
        return _ZERO_DAYS if is_common or not usual or usual.low <= 0 else _REST_DAYS
    if not expected.profile.is_steady and is_common and np.mean(signal.sample < value) < 0.1:
        return _FLOOR_DAYS
    return _REST_DAYS if rests or is_common else 0
