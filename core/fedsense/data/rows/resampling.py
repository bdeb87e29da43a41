"""From readings at any times, in any order, to one row for each step."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fedsense.data.arrays import Number, blocks
from fedsense.data.examples import Floats, Indices, Mask
from fedsense.data.times.dates import DAY
from fedsense.limits import LIMITS


@dataclass(frozen=True, eq=False)
class EveryStep:
    """Each group's steps with no gap, and with one more before its first row and after its last."""

    advance: Indices
    times: Indices
    clock: Indices
    has_rows: Mask
    # For each step, the last one up to it that has rows, or else its group's first.
    nearest: Indices

    def groups(self) -> list[slice]:
        edges = [*np.flatnonzero(self.advance == 0), len(self.advance)]
        return [slice(*pair) for pair in pairwise(edges)]

    def holding(self, values: Floats) -> Floats:
        """From a value for each step that has rows."""
        return np.where(self.has_rows, values[self.nearest], np.nan)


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

    def ordered(self, values: NDArray[Number]) -> NDArray[Number]:
        """A value for each row, by group and time."""
        return _pick(values, self.order)

    def group_starts(self) -> Indices:
        """Among the ordered rows."""
        starts = np.flatnonzero(self.advance == 0)
        return starts if self.firsts is None else self.firsts[starts]

    def every_step(self, row_times: Indices, row_clock: Indices) -> EveryStep:
        assert self.times is not None
        assert self.clock is not None
        opens = self.advance == 0
        places = np.cumsum(np.where(opens, 3, self.advance)) - 2
        nearest = np.repeat(np.arange(len(places)), np.diff(places - opens, append=places[-1] + 2))
        later = (np.arange(len(nearest)) - places[nearest]) * self.step
        times, clock = self.times[nearest] + later, self.clock[nearest] + later
        if self.step >= DAY and row_clock is not row_times:
            times = clock - held(row_clock, row_clock - row_times, clock, None)
        advance = np.ones(len(nearest), np.int64)
        advance[places[opens] - 1] = 0
        return EveryStep(advance, times, clock, later == 0, nearest)

    def mean(self, values: Floats) -> Floats:
        """Summed in order in one thread, so that the bits are the same everywhere."""
        values = _pick(values, self.order)
        if self.firsts is None:
            return values
        present = ~np.isnan(values)
        sums = np.add.reduceat(np.where(present, values, 0), self.firsts, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            means = sums / np.add.reduceat(present, self.firsts, dtype=np.int64)
        return np.asarray(means, dtype=values.dtype)

    def first_rows(self, count: int) -> Indices:
        return _pick(_pick(np.arange(count), self.order), self.firsts)

    def last(self, values: Floats) -> Floats:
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
        advance, is_on_grid = np.empty_like(by), True
        for part in blocks(len(by)):
            slots = by[part] // step
            advance[part] = np.diff(slots, prepend=by[part.start - 1] // step)
            is_on_grid = is_on_grid and bool((slots * step == by[part]).all())
        if not is_on_grid:
            floors = by // step
            floors *= step
            times, clock = (floors if own is by else own - by + floors for own in (times, clock))
    opens = _opens(len(times), None if groups is None else groups[order])
    advance[opens] = 0
    LIMITS.enforce("grid_steps", int(advance.sum()) + 1, f"the time span of {subject}")
    begins = opens | (advance > 0)
    firsts = None if begins.all() else np.flatnonzero(begins)
    return Resampler(
        _pick(advance, firsts), order, firsts, _pick(times, firsts), _pick(clock, firsts), step
    )


def held(
    times: Indices, values: NDArray[Number], at: Indices, seconds: float | None
) -> NDArray[Number]:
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


def _pick(values: NDArray[Number], rows: Indices | None) -> NDArray[Number]:
    return values if rows is None else values[rows]
