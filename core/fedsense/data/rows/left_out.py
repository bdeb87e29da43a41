"""Rows that are left out for their time: stray dates, and spans that the owner names."""

from datetime import UTC, datetime, timedelta

import numpy as np

from fedsense.data.examples import Indices, Mask
from fedsense.data.files.sheets import LINE, PART
from fedsense.data.files.table import Table
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.times.dates import DAY
from fedsense.data.times.time_words import UNSET_CLOCKS
from fedsense.spec.spans import parse_span

_FAR = 360 * DAY
_ORIGINS = np.array(UNSET_CLOCKS, dtype="datetime64[us]").astype(np.int64)


def in_spans(spans: tuple[str, ...], times: Indices, clock: Indices) -> Mask:
    """An end with a zone is compared with `times`, and one without with the local `clock`."""
    found = np.zeros(len(times), dtype=np.bool_)
    for span in spans:
        start, stop = parse_span(span)
        inside = np.ones(len(times), dtype=np.bool_)
        if start:
            inside &= (times if start.tzinfo else clock) >= _microseconds(start)
        if stop:
            inside &= (times if stop.tzinfo else clock) < _microseconds(stop)
        found |= inside
    return found


def stray_rows(clock: Indices, *, is_increasing: bool) -> tuple[Indices, Indices]:
    """The rows whose dates cannot be right, and those that only may be a clock's that was not set.

    A stray lies about a year or more from the other readings. That alone is not enough, since a
    sensor may have been put away for a while.
    """
    none = np.zeros(0, dtype=np.int64)
    ordered = clock if is_increasing else np.sort(clock)
    if np.diff(np.append(ordered[::1024], ordered[-1])).max(initial=0) <= _FAR:
        return none, none
    usual = usual_gap(ordered) or 0
    breaks = np.flatnonzero(np.diff(ordered) > max(_FAR, 100 * usual))
    firsts, lasts = ordered[np.append(0, breaks + 1)], ordered[np.append(breaks, -1)]
    stretch = np.searchsorted(firsts, clock, side="right") - 1
    counts = np.bincount(stretch)

    since = firsts[:, None] - _ORIGINS
    # Records of whole days do begin on such dates.
    is_daily = (np.bincount(stretch, clock % DAY) == 0) & (lasts > firsts)
    is_unset = (
        ((since > -DAY) & (since < 31 * DAY)).any(axis=1) & (lasts - firsts < _FAR) & ~is_daily
    )
    is_future = firsts > _microseconds(datetime.now()) + _FAR
    main = int(np.argmax(counts / np.where(is_unset | is_future, 10.0 * len(clock), 1)))
    is_minor = 4 * counts <= counts[main]
    is_brief = (np.abs(since) < DAY).any(axis=1) & (lasts - firsts < DAY)
    # A typical year takes each of its months from another year.
    is_month = (lasts - firsts > 27 * DAY) & ~is_unset
    is_stray = (
        (is_unset & (is_brief | (firsts < _FAR)))
        | (is_future & (counts < counts[main]))
        | (is_minor & (firsts == lasts))
        | ((is_minor | is_unset) & ~is_month & _interrupts(clock, stretch, main, usual))
    )
    is_stray[main] = is_unset[main] = False
    return np.flatnonzero(is_stray[stretch]), np.flatnonzero((is_unset & ~is_stray)[stretch])


def name_rows(table: Table, rows: Indices) -> str:
    """As "day.csv, line 7 (and 2 more)"."""
    first = int(rows[0])
    others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    return f"{table.frame[PART][first]}, line {table.frame[LINE][first]}{others}"


def _interrupts(clock: Indices, stretch: Indices, main: int, usual: int) -> Mask:
    """For each stretch, whether its rows stand between rows of the main one that follow on."""
    rows = np.flatnonzero(stretch == main)
    steps = np.diff(clock[rows]) * np.sign(clock[rows[-1]] - clock[rows[0]])
    follows = (steps >= 0) & (steps <= 2 * usual * np.diff(rows))
    is_between = np.zeros(len(clock), dtype=np.bool_)
    if len(steps) and np.mean(steps >= 0) > 0.9:
        is_between[rows[0] : rows[-1]] = np.repeat(follows, np.diff(rows))
    return np.asarray(np.bincount(stretch, ~is_between) == 0)


def _microseconds(moment: datetime) -> int:
    origin = datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
    return (moment - origin) // timedelta(microseconds=1)
