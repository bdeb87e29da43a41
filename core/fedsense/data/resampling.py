"""From readings at any times, in any order, to one row for each step."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fedsense.data.examples import Indices
from fedsense.data.grid import Mask, Values
from fedsense.limits import LIMITS

Array = TypeVar("Array", Values, Indices)


@dataclass(frozen=True, eq=False)
class Resampler:
    """Which rows of a table fall into each step. See `TimeGrid` for the other fields."""

    advance: Indices
    # The rows by group and time, and where each step starts among them. None changes nothing.
    order: Indices | None = None
    firsts: Indices | None = None
    times: Indices | None = None
    clock: Indices | None = None
    step: int = 0

    def mean(self, values: Values) -> Values:
        """Summed in order in one thread, so that the bits are the same everywhere."""
        values = _pick(values, self.order)
        if self.firsts is None:
            return values
        present = ~np.isnan(values)
        sums = np.add.reduceat(np.where(present, values, 0), self.firsts, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            means = sums / np.add.reduceat(present, self.firsts, dtype=np.int64)
        return np.asarray(means, dtype=np.float32)

    def first_rows(self, count: int) -> Indices:
        return _pick(_pick(np.arange(count), self.order), self.firsts)

    def last(self, values: Values) -> Values:
        values = _pick(values, self.order)
        if self.firsts is None:
            return values
        rows = np.where(np.isnan(values), 0, np.arange(len(values)))
        return values[np.maximum(np.maximum.reduceat(rows, self.firsts), self.firsts)]


def consecutive_steps(count: int, groups: Indices | None) -> Resampler:
    return Resampler((~_opens(count, groups)).astype(np.int64))


def timed_steps(
    times: Indices, clock: Indices, groups: Indices | None, seconds: float | None, subject: str
) -> Resampler:
    """Steps of `seconds`, or else one for each distinct time, with the usual gap as the step."""
    order = None
    if groups is not None or (times[1:] < times[:-1]).any():
        order = np.lexsort((times,) if groups is None else (times, groups))
        times, clock = times[order], clock[order]
    if seconds is None:
        step = usual_gap(times) or 1
        gaps = np.diff(times, prepend=times[0])
        advance = np.maximum((gaps + step // 2) // step, gaps > 0)
    else:
        step = max(round(seconds * 1e6), 1)
        # Days begin at local midnight, however long daylight saving makes them.
        by = clock if seconds >= 86400 else times
        slots = by // step
        advance = np.empty_like(slots)
        np.subtract(slots[1:], slots[:-1], out=advance[1:])
        slots *= step
        times, clock = (slots if own is by else own - by + slots for own in (times, clock))
    opens = _opens(len(times), None if groups is None else groups[order])
    advance[opens] = 0
    LIMITS.enforce("grid_steps", int(advance.sum()) + 1, f"the time span of {subject}")
    begins = opens | (advance > 0)
    firsts = None if begins.all() else np.flatnonzero(begins)
    return Resampler(
        _pick(advance, firsts), order, firsts, _pick(times, firsts), _pick(clock, firsts), step
    )


def held(times: Indices, values: Array, at: Indices, seconds: float | None) -> Array:
    """The value last reported by each moment in `at`: NaN if not within `seconds`."""
    order = np.argsort(times, kind="stable")
    last = order[np.maximum(np.searchsorted(times[order], at, side="right") - 1, 0)]
    if seconds is None:
        return values[last]
    age = at - times[last]
    return np.where((age >= 0) & (age <= seconds * 1e6), values[last], np.nan)


def usual_gap(times: Indices) -> int | None:
    """The median gap between distinct times that are in order."""
    gaps = np.diff(times)
    gaps = gaps[gaps > 0]
    return int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else None


def _opens(count: int, groups: Indices | None) -> Mask:
    opens = np.zeros(count, dtype=np.bool_)
    opens[:1] = True
    if groups is not None:
        opens[1:] = groups[1:] != groups[:-1]
    return opens


def _pick(values: Array, rows: Indices | None) -> Array:
    return values if rows is None else values[rows]
