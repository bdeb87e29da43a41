"""What a running total gained between its readings, through resets, roll-overs and dips."""

from dataclasses import dataclass

import numpy as np

from fedsense.data.examples import Floats, Indices, Mask
from fedsense.data.times.dates import DAY, HOUR, SECOND

# When a daily total may restart. The reading on the hour may still be the old day's total.
MIDNIGHT = (0, 60 * SECOND)
# Where registers wrap: at so many decimal digits, or at so many bits of a decimal fraction.
_LIMITS = np.sort(
    [10.0**digits for digits in range(1, 13)]
    + [2.0**bits / 10**places for bits in (8, 15, 16, 24, 31, 32) for places in range(4)]
)
# A fall of less than this share is rounding or noise, and never a reset.
SLIGHT = 0.1
# The most readings in a row that a spike, or a dip of any shape, may last.
_BRIEF = 3
# In usual rises: a jump back from a dip, one that is suspect from zero, and one from any level.
_JUMP, _FAR, _IMPOSSIBLE = 10, 100, 5000
_PASSES = 3
_TINY = 0.03
# So many rises show how large one can be.
_MANY = 50


@dataclass(frozen=True, eq=False)
class Rises:
    """Of the readings in `kept`. The other arrays are for the intervals between those."""

    kept: Indices
    amounts: Floats
    # After a reset, the amount is the new reading, and what came just before it is lost.
    resets: Mask
    rollovers: Mask
    # Falls and jumps that have no explanation. Their amount is 0.
    unknown: Mask
    # For a total that starts afresh each day, that time on the local clock.
    restart: int | None


def rises(values: Floats, clock: Indices | None) -> Rises:
    """`values` are in the order of their times, and none is missing."""
    restart = usual_restart(values, clock)
    kept = _without_glitches(values, passes(clock, restart, HOUR, len(values)))
    values, clock = values[kept], None if clock is None else clock[kept]
    before, after = values[:-1], values[1:]
    changes = after - before
    falls, due = _falls(values), passes(clock, restart, 0, len(values))
    is_daily = bool(
        (falls & due).any() and falls[due & (before > 0)].sum() >= 0.75 * np.sum(due & (before > 0))
    )

    gaps = np.ones(len(changes)) if clock is None else np.maximum(np.diff(clock), 1)
    spans = np.maximum(gaps / np.median(gaps), 1) if len(gaps) else gaps
    large = _quantile((changes / spans)[changes > 0], 0.95) * spans
    resets = due & falls & (is_daily | (after < (1 - SLIGHT) * before) & (after <= 3 * large))
    if is_daily and clock is not None:
        # A day may have passed yesterday's total by its first reading.
        fell = clock[1:][falls]
        near = np.searchsorted(fell, clock[1:] + 3 * HOUR) > np.searchsorted(
            fell, clock[:-1] - 3 * HOUR
        )
        resets |= due & ~near & (changes > 0) & (before > 0)

    wrapped = np.zeros(len(changes))
    limits = _LIMITS[np.minimum(np.searchsorted(_LIMITS, before[falls]), len(_LIMITS) - 1)]
    wrapped[falls] = limits + changes[falls]
    rollovers = falls & ~(due & is_daily) & (wrapped >= 0) & (wrapped <= 2 * large)
    rollovers &= before > _JUMP * large
    resets |= falls & (after < (1 - SLIGHT) * before) & (after >= 0) & (after <= 3 * large)
    resets &= ~rollovers

    amounts = np.where(resets, after, np.where(rollovers, wrapped, changes))
    unknown = falls & (amounts < 0) | _impossible(amounts, (before == 0) & (not is_daily), large)
    unknown |= _unmatched(amounts / spans)
    return Rises(
        kept, np.where(unknown, 0, amounts), resets & ~unknown, rollovers, unknown,
        restart if is_daily else None,
    )  # fmt: skip


def usual_restart(values: Floats, clock: Indices | None) -> int | None:
    """The time of day that most falls pass: midnight, just after it, or another full hour."""
    falls = np.flatnonzero(values[1:] < (1 - SLIGHT) * values[:-1])
    if clock is None or not len(falls):
        return None
    hours = np.bincount(clock[falls + 1] % DAY // HOUR)
    times = list(MIDNIGHT)
    if hours.max() > 1:
        times += [int(hours.argmax()) * HOUR + late for late in times]
    passed = [np.sum((clock[falls + 1] - at) // DAY != (clock[falls] - at) // DAY) for at in times]
    return times[int(np.argmax(passed))]


def passes(clock: Indices | None, at: int | None, margin: int, count: int) -> Mask:
    """Which intervals between readings pass a time of day, give or take the margin."""
    if clock is None or at is None:
        return np.zeros(max(count - 1, 0), np.bool_)
    return np.asarray((clock[1:] + margin - at) // DAY > (clock[:-1] - margin - at) // DAY)


def _falls(values: Floats) -> Mask:
    """Not those that are tiny beside the rises and the total, which are rounding and cancel out."""
    changes = np.diff(values)
    least = _TINY * np.minimum(_quantile(changes[changes > 0], 0.95), np.abs(values[:-1]))
    return np.asarray(changes < -least * (changes > 0).any())


def _without_glitches(values: Floats, due: Mask) -> Indices:
    kept = np.arange(len(values))
    for find in (_dips, _spikes, _staged_dips) * _PASSES:
        own = values[kept]
        changes = np.diff(own)
        if not len(falls := np.flatnonzero(_falls(own))):
            break
        usual = _quantile(changes[changes > 0], 0.5)
        firsts, ends = find(own, falls, usual, due[kept[falls]])
        marks = np.bincount(firsts, minlength=len(own)) - np.bincount(ends, minlength=len(own))
        kept = kept[np.cumsum(marks) == 0]
    return kept


def _dips(values: Floats, falls: Indices, usual: float, due: Mask) -> tuple[Indices, Indices]:
    """The first reading of each dip, and the one at which the total is back."""
    changes, last = np.diff(values), len(values) - 1
    level, depth = values[falls], -changes[falls]
    is_slight, next_falls = depth < SLIGHT * level, np.append(falls[1:], last)
    tried = [falls + 1 + count for count in range(1, _BRIEF + 1)]
    # A device that is off may report the same low value all night.
    for moves in (np.flatnonzero(changes), np.flatnonzero(changes > _JUMP * usual)):
        tried.append(np.append(moves, last)[np.searchsorted(moves, falls, side="right")] + 1)
    ends = np.zeros(len(falls), np.int64)
    for end in np.minimum(tried, last):
        jump, gain = values[end] - values[end - 1], values[end] - level
        is_back = (gain >= 0) & (values[end - 1] < level) & (end > falls + 1)
        # A later fall in between is a dip of its own, which the jump belongs to.
        is_sudden = (jump >= (1 - SLIGHT) * depth) & (gain < level) & (end <= next_falls)
        # At the usual time of a reset, only a long way down and back is a dip.
        is_sudden &= ~due | (jump > _JUMP * usual) & (gain < SLIGHT * level)
        ends = np.where((ends == 0) & is_back & (is_slight | is_sudden), end, ends)
    # A spike also falls and is passed later, but its fall undoes most of the rise before it.
    rise = level - values[np.maximum(falls - 1, 0)]
    ends[(rise / 2 < depth) & (depth < rise)] = 0
    if np.count_nonzero(due & (ends == 0)) >= np.count_nonzero(due) / 2:
        ends[due & (depth < _FAR * usual) & ~is_slight & (ends > falls + _BRIEF)] = 0
    return falls[ends > 0] + 1, ends[ends > 0]


def _staged_dips(
    values: Floats, falls: Indices, usual: float, due: Mask
) -> tuple[Indices, Indices]:
    """Those that come back in several jumps, as a sum does whose devices wake one by one."""
    changes = np.diff(values)
    falls = falls[changes[falls] < -_FAR * usual]
    jumps = np.append(np.flatnonzero(changes > _FAR * usual), len(changes) - 1)
    level, ends = values[falls], np.zeros(len(falls), np.int64)
    for count in range(_BRIEF):
        end = jumps.take(np.searchsorted(jumps, falls) + count, mode="clip") + 1
        gain = values[end] - level
        is_back = (gain >= 0) & (gain < np.minimum(SLIGHT * level, _JUMP * usual * (end - falls)))
        ends = np.where((ends == 0) & is_back & (changes[end - 1] > _FAR * usual), end, ends)
    return falls[ends > 0] + 1, ends[ends > 0]


def _spikes(values: Floats, falls: Indices, usual: float, due: Mask) -> tuple[Indices, Indices]:
    """The first reading of each spike, and the one after it."""
    firsts, after = np.zeros(len(falls), np.int64), values[falls + 1]
    for first in np.maximum([falls - count for count in range(_BRIEF)], 1):
        base = values[first - 1]
        height = np.minimum(values[first], values[falls]) - after
        # From zero and back to it is also how a day with one shower looks.
        least = np.where(due | (base <= 0), _FAR * usual, 0)
        is_spike = (after >= base) & (height > least) & (first <= falls)
        firsts = np.where((firsts == 0) & is_spike, first, firsts)
    return firsts[firsts > 0], falls[firsts > 0] + 1


def _impossible(amounts: Floats, from_zero: Mask, large: Floats) -> Mask:
    """A new meter, or a total that was zero until its device started.

    One use can be a thousand times the usual, as when a charger is mostly on standby.
    """
    huge = amounts > np.where(from_zero, _FAR, _IMPOSSIBLE) * large
    return np.asarray(huge & (amounts > amounts[~huge & (amounts > 0)].sum()))


def _unmatched(amounts: Floats) -> Mask:
    """A rise that no other of many comes near. Real heavy use has its like."""
    gains = amounts[amounts > 0]
    return amounts > (_FAR * np.partition(gains, -2)[-2] if len(gains) > _MANY else np.inf)


def _quantile(values: Floats, share: float) -> float:
    return float(np.quantile(values, share, method="lower")) if len(values) else np.inf
