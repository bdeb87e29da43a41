"""From amounts over intervals of time to the total of each step. Times are in microseconds."""

from dataclasses import dataclass

import numpy as np

from fedsense.data.examples import Floats, Indices, Mask
from fedsense.data.times.dates import DAY, HOUR

# Gaps that differ by less than this share are the same interval, kept by an unsteady clock.
TOLERANCE = 0.1
# So many equal gaps in a row are a logger's interval, and no chance loss of rows.
_STEADY_GAPS = 8
# A time within this share of its interval from a step's start was meant to fall on it.
_JITTER = 0.05
_SHORTEST_NIGHT, _LONGEST_NIGHT = 4 * HOUR, 20 * HOUR


@dataclass(frozen=True, eq=False)
class Intervals:
    """In order, and with no overlap. Each amount accrues evenly from its start to its end."""

    starts: Indices
    ends: Indices
    amounts: Floats
    # False where more may have accrued than was counted.
    complete: Mask
    # Those that go whole into the step in which they start.
    whole: Mask

    def totals(self, edges: Indices) -> tuple[Floats, Floats]:
        """For the steps between these edges: the amount, and how much of the time is covered."""
        if not len(self.starts):
            return np.zeros(len(edges) - 1), np.zeros(len(edges) - 1)
        lengths = self.ends - self.starts
        at = np.maximum(np.searchsorted(self.starts, edges, side="right") - 1, 0)
        before = np.clip((edges - self.starts[at]) / lengths[at], 0, 1)
        # A clock that is mostly on time is sometimes early. One that stamps 23:59 always is.
        on_time = (edges >= self.starts[at]) & ((before == 0) | (before > 1 - _JITTER))
        is_early = (before < _JITTER) & (before > 0)
        is_punctual = np.count_nonzero(on_time & (before < 1)) * 4 > np.count_nonzero(is_early)
        before = np.where(self.whole[at], (before > 0) & ~(is_early & is_punctual), before)
        return _between(self.amounts, at, before), _between(lengths * self.complete, at, before)


def own_intervals(times: Indices, spacing: int) -> Indices:
    """The logger's interval at each reading, which may change along a file.

    `spacing` is that of the table's rows, for readings that keep no steady interval of their own.
    """
    gaps = np.diff(times)
    if not len(gaps):
        return np.full(len(times), spacing)
    usual = np.quantile(gaps, 0.5, method="lower")
    gaps = np.where(are_alike(gaps, usual), usual, gaps)
    firsts = np.flatnonzero(np.r_[True, ~are_alike(gaps[1:], gaps[:-1])])
    is_steady = np.diff(firsts, append=len(gaps)) >= np.clip(len(gaps), 2, _STEADY_GAPS)
    if not is_steady.any():
        return np.full(len(times), min(np.quantile(gaps, 0.25, method="lower"), spacing))
    firsts = firsts[is_steady]
    return np.repeat(gaps[firsts], np.diff(np.r_[0, firsts[1:], len(times)]))


def stops_every_day(times: Indices, usual: int) -> bool:
    """As an inverter does that sleeps at night."""
    gaps = np.diff(times)
    nights = np.count_nonzero((gaps > max(_SHORTEST_NIGHT, 1.5 * usual)) & (gaps < _LONGEST_NIGHT))
    return bool(nights >= max(2, 2 * (gaps.sum() // DAY) / 3))


def reported(times: Indices, amounts: Floats, usual: Indices, step: int) -> Intervals:
    """Each reading is the amount from its time to the next, unless rows are missing between."""
    gaps = np.diff(times, append=times[-1] + usual[-1])
    lengths = np.where(gaps < 1.5 * usual, gaps, usual)
    # Where each step gets the same number of readings, dividing them would only blur the series.
    whole = are_alike(np.round(step / usual) * usual, step, _JITTER)
    # An amount over several steps says nothing of any one of them.
    fits = usual <= (1 + TOLERANCE) * step
    return Intervals(times, times + lengths, np.where(fits, amounts, 0), fits, whole)


def events(times: Indices, amounts: Floats) -> Intervals:
    """Each reading is an amount at its moment, such as the tip of a rain gauge's bucket."""
    every = np.ones(len(times), np.bool_)
    return Intervals(times, times + 1, amounts, every, every)


def integrated(times: Indices, rates: Floats, usual: Indices, step: int, hold: int) -> Intervals:
    """Each reading is an amount a second, which lasts until the next if that comes in time."""
    gaps = np.diff(times, append=times[-1] + max(usual[-1], min(hold, step)))
    lasts = np.maximum(np.minimum(usual, step), hold)
    lengths = np.where(gaps <= np.maximum(1.5 * np.minimum(usual, step), step // 4), gaps, lasts)
    lengths = np.minimum(lengths, gaps)
    every = np.ones(len(times), np.bool_)
    return Intervals(times, times + lengths, rates * lengths / 1e6, every, ~every)


def are_alike(gaps: Indices | Floats, other: Indices | int, share: float = TOLERANCE) -> Mask:
    return np.asarray(np.abs(gaps - other) <= share * other)


def _between(values: Floats | Indices, at: Indices, before: Floats) -> Floats:
    """Added within each step, since a running sum would lose small amounts after a huge one."""
    sums = np.where(at[1:] > at[:-1], np.add.reduceat(values, at)[:-1], 0)
    return np.asarray(sums + np.diff(values[at] * before))
