"""When a running total's rises accrued, and which times its readings leave unknown."""

import numpy as np

from fedsense.data.quantities.amounts import TOLERANCE, Intervals
from fedsense.data.quantities.counters import Rises
from fedsense.data.rows.placement import Readings
from fedsense.data.times.dates import DAY

# A rise is shared between steps if it took no more of them than this, as when one row is lost.
LONGEST_RISE = 2
# The time lost to a reset is overlooked up to this share of a step,
_OVERLOOKED = 0.25
# or if the total had slowed to this share of its mean rise, as solar yield does by dusk.
_AT_REST = 0.25


def counted(found: Rises, kept: Readings, step: int, hold: float) -> Intervals:
    """For as long as `hold`, a total that has not changed may go unreported."""
    times, clock, values = kept
    amounts, resets, unknown = found.amounts, found.resets, found.unknown
    gaps = np.diff(times)
    usual = int(np.median(gaps)) if len(gaps) else step
    if found.restart is not None:
        # A daily total also tells of the time before its first reading, and after its last.
        head = (clock[0] - found.restart) % DAY
        tail = (found.restart - clock[-1] - 1) % DAY + 1
        if head:
            times, clock = (np.r_[own[0] - head, own] for own in (times, clock))
            amounts, resets, unknown = (
                np.r_[values[0], amounts],
                np.r_[False, resets],
                np.r_[False, unknown],
            )
        times, clock = (np.r_[own, own[-1] + tail] for own in (times, clock))
        amounts, resets, unknown = np.r_[amounts, 0], np.r_[resets, True], np.r_[unknown, False]
        gaps = np.diff(times)
    starts, ends = times[:-1], times[1:]

    # Each interval is a time in which nothing was counted, and then that in which the rise was.
    idle = np.zeros(len(gaps), np.int64)
    lost = np.where(resets, gaps, 0)
    if found.restart is not None:
        until = (found.restart - clock[:-1] - 1) % DAY + 1
        is_due = resets & (until <= gaps)
        idle = np.where(is_due, until + (gaps - until) // DAY * DAY, 0)
        lost = np.where(is_due, idle, lost)
    is_held = (gaps <= hold) & (gaps > 1.5 * min(usual, step))
    idle = np.where(is_held, gaps - 1, np.minimum(idle, gaps - 1))

    sizes = np.abs(amounts)
    at_rest = np.r_[np.inf, sizes][:-1] <= _AT_REST * sizes.sum() / max(np.count_nonzero(sizes), 1)
    is_excused = is_held | (lost <= max(_OVERLOOKED * step, 60e6))
    # A total that rests in the morning may have its whole day before it.
    is_excused |= at_rest & (lost <= max(min(step, DAY // 2), usual))
    fits = ~unknown & (gaps - idle <= (LONGEST_RISE + TOLERANCE) * step)
    middles = starts + idle
    parts = (
        np.c_[starts, middles],
        np.c_[middles, ends],
        np.c_[np.zeros(len(gaps)), np.where(fits, amounts, 0)],
        np.c_[is_excused & ~unknown, fits & (is_excused | (idle > 0))],
    )
    used = np.c_[idle > 0, gaps > 0]
    first, last, amount, complete = (part[used] for part in parts)
    return Intervals(first, last, amount, complete, np.zeros(len(first), np.bool_))
