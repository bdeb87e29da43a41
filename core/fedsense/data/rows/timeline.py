"""When each row of a table was measured."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from fedsense.data.arrays import as_array
from fedsense.data.examples import Indices, Mask
from fedsense.data.files.sheets import PART
from fedsense.data.files.table import Table
from fedsense.data.names import matches
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.rows.clocks import read_clock, stated_zone, zone_column
from fedsense.data.rows.left_out import in_spans, name_rows, stray_rows
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.times.dates import DAY, HOUR, Moments, with_late_midnights
from fedsense.data.times.numbered_times import as_numbers
from fedsense.data.times.time_columns import (
    guess_time_columns,
    is_partial,
    is_time_name,
    marks_ends,
    sample_of,
)
from fedsense.data.times.twelve_hours import by_order, has_twelve_hours
from fedsense.data.times.zones import ask_zone, doubled_hours, locate, with_zone_column
from fedsense.errors import BadInputError

# Smaller times count from the start of a recording. Larger ones are past the year 9999.
_FIRST_DATE, _LAST_DATE = 366 * DAY, 2_932_896 * DAY
_REPEATING_CLOCK = "clock repeats, from 1 to 12 twice a day with no AM or PM"


@dataclass(frozen=True, eq=False)
class Timeline:
    """Microseconds since 1970: in UTC where the zone is known, and on the local clock."""

    headers: list[str]
    times: Indices
    clock: Indices
    has_zone: bool
    # Whether each row is later than the one before.
    is_increasing: bool = False
    # Whether the time columns themselves say that they mark the ends of intervals.
    ends: bool = False
    # The rows in an hour that daylight saving doubled, where no zone tells its two passes apart.
    doubled: Mask | None = None

    @property
    def is_elapsed(self) -> bool:
        return bool(abs(self.times[0]) < _FIRST_DATE and self.times.max() < 5 * _FIRST_DATE)


def time_headers(table: Table, wanted: tuple[str, ...] = ()) -> list[str]:
    """The owner's choice, or else the task's names, or else the columns that look like times."""
    if table.options.time:
        return [table.header(name, "time") for name in table.options.time]
    sample = sample_of(table.frame.select(table.headers))
    guessed = guess_time_columns(sample)
    names = [table.options.columns.get(name, name) for name in wanted]
    is_general = all(map(is_time_name, names))
    is_present = bool(names) and all(len(matches(name, table.headers)) == 1 for name in names)
    if guessed and is_general and not is_present:
        return guessed
    found = [table.header(name, "time") for name in names]
    # A date alone, or a time of day alone, is half of the answer.
    is_half = len(found) == 1 and is_general and is_partial(sample[found[0]])
    return guessed if guessed and (is_half or (len(found) == 1 and found[0] in guessed)) else found


def read_timeline(table: Table, headers: list[str], group: str | None = None) -> Timeline:
    """Rows leave the table if they have no time, a stray one, or one that the owner leaves out."""
    moments = _within_calendar(table, _without_untimed(table, headers, read_clock(table, headers)))
    moments = replace(moments, clock=with_late_midnights(moments.clock))
    keys = [name for name in (group, *table.long_form[:1], PART) if name]
    if has_twelve_hours(moments.clock):
        moments = _by_order(table, moments, keys, headers)
    moments = _located(table, headers, moments, keys)

    offset = moments.offset
    is_shifted = offset is not None and bool(offset.min() or offset.max())
    clock = as_array(moments.clock, np.int64)
    times = clock - offset.to_numpy() if offset is not None and is_shifted else clock
    is_increasing = bool((times[1:] > times[:-1]).all())
    if (kept := _kept(table, times, clock, is_increasing=is_increasing)) is not None:
        table.frame, times, clock = table.frame.filter(kept), times[kept], clock[kept]
        is_increasing = bool((times[1:] > times[:-1]).all())
    # The last date of a period of whole days is part of that period.
    ends = marks_ends(table.frame.select(headers)) and bool((clock % DAY).any())
    ends = ends or _end_whole_days(clock)
    doubled = None if is_increasing else _doubled(table, times, clock)
    return Timeline(headers, times, clock, offset is not None, is_increasing, ends, doubled)


def _end_whole_days(clock: Indices) -> bool:
    """An export of whole days runs from 00:15 to 00:00 if its times are the ends of intervals."""
    gap = usual_gap(np.sort(clock[:1000]))
    return bool(gap and gap <= HOUR and clock.min() % DAY == gap and clock.max() % DAY == 0)


def _without_untimed(table: Table, headers: list[str], moments: Moments) -> Moments:
    clock = moments.clock
    if not clock.count():
        example = table.frame.select(headers).drop_nulls().head(1).rows()
        shown = f", such as {quoted(' '.join(map(str, example[0])))}" if example else ""
        problem = f"{table.name}: {' and '.join(map(quoted, headers))} holds no times{shown}"
        others = guess_time_columns(sample_of(table.frame.select(table.headers).drop(headers)))
        # Choosing among the columns helps only if the time may be in another one.
        if example and any(char.isdigit() for char in shown) and len(others) < len(headers):
            raise BadInputError(f"{problem}. Export them in a form such as 2025-03-04 13:30")
        raise AmbiguousInputError(problem, "time", dict.fromkeys([*others, *table.headers]))
    if not clock.has_nulls():
        return moments
    joined = pl.concat_str(pl.col(headers[:1] if table.is_unfolded else headers), separator=" ")
    written = table.frame.select(joined.alias(" ".join(headers))).to_series()
    # Databases write the year 0 or 1 for no date.
    wrong = clock.is_null() & written.str.contains(r"\d") & ~written.str.contains("^(#|000[01]-0)")
    # A logger may be part of the way through its last line.
    cut_short = table.frame[table.headers[-1]][-1] is None
    rows = (wrong[:-1] if cut_short else wrong).arg_true()
    if len(rows) > max(2, len(clock) / 4) and table.options.unreadable == "refuse":
        advice = "date_order may be wrong" if table.options.date_order else "Export the times anew"
        raise BadInputError(
            f"{table.describe(written, rows, 'a time')}. That is too many to leave out. {advice}"
        )
    table.refuse_or_skip(written, rows, "a time")
    return _without(table, moments, clock.is_null(), "rows that have no valid time")


def _within_calendar(table: Table, moments: Moments) -> Moments:
    first, last = -_LAST_DATE // 10, _LAST_DATE
    clock = moments.clock
    if first <= cast(int, clock.min()) and cast(int, clock.max()) <= last:
        return moments
    outside = ~clock.is_between(first, last)
    if 2 * outside.sum() > len(outside):
        raise BadInputError(f"{table.name} holds times outside the calendar")
    return _without(table, moments, outside, "rows whose time is outside the calendar")


def _by_order(table: Table, moments: Moments, keys: list[str], used: list[str]) -> Moments:
    frame = table.frame
    others = (n for n in table.headers if n not in keys + used and 1 < frame[n].n_unique() <= 1000)
    guesses = [[], *([name] for name in sorted(others, key=lambda n: frame[n].n_unique())[:8])]
    clock = by_order(moments.clock, ([frame[name] for name in keys + more] for more in guesses))
    if clock is None:
        return moments
    unsure = clock.is_null()
    if unsure.all() or (unsure.any() and table.options.unreadable == "refuse"):
        raise BadInputError(
            f"{name_rows(table, unsure.arg_true().to_numpy())}: the {_REPEATING_CLOCK}, and "
            "nothing tells which is meant here. Export it with 24-hour times"
            + ("" if unsure.all() else ", or leave those rows out with the option unreadable=skip")
        )
    table.clock_remark = f"The {_REPEATING_CLOCK}, and is read by the order of the rows"
    table.notes.append(table.clock_remark)
    return _without(table, Moments(clock, moments.offset), unsure, "rows that may be AM or PM")


def _located(table: Table, headers: list[str], moments: Moments, keys: list[str]) -> Moments:
    own, series = table.options.time_zone, [table.frame[name] for name in keys]
    stated = stated_zone(table, headers)
    if moments.offset is None and not stated and (column := zone_column(table)) is not None:
        moments = with_zone_column(moments, column, series)
    written = moments.clock
    moments = locate(moments, stated, own, series, table.name)
    skipped = moments.clock.is_null()
    if not skipped.any():
        return moments
    cells = table.frame.select(table.headers).drop(headers).filter(skipped)
    has_readings = any(as_numbers(column.cast(pl.String)).abs().max() for column in cells)
    # A clock that follows the zone may still leave a row at the edge of the hour.
    is_filled = 2 * skipped.sum() * (usual_gap(written.sort().to_numpy()) or HOUR) >= HOUR
    is_doubtful = has_readings and is_filled and table.options.unreadable == "refuse"
    if own and not stated.name and is_doubtful:
        moment = cast(datetime, written.filter(skipped).cast(pl.Datetime("us"))[0])
        hours = (ZoneInfo(own).utcoffset(moment) or timedelta()) / timedelta(hours=1)
        winter = f"Etc/GMT{-hours:+g}"
        raise ask_zone(
            f"{name_rows(table, skipped.arg_true().to_numpy())}: clocks in {own} skipped {moment}. "
            f"A clock that keeps winter time all year is on {winter}. If yours does follow {own}, "
            "the option unreadable=skip leaves such rows out",
            winter,
            "UTC",
        )
    if skipped.all():
        raise BadInputError(f"{table.name} has no time that exists in {stated.name or own}")
    return _without(table, moments, skipped, "rows in the hour that daylight saving skips")


def _without(table: Table, moments: Moments, dropped: pl.Series, what: str) -> Moments:
    if not dropped.any():
        return moments
    table.notes.append(f"Left out {what}: {name_rows(table, dropped.arg_true().to_numpy())}")
    table.frame = table.frame.filter(~dropped)
    return moments.filter(~dropped)


def _kept(table: Table, times: Indices, clock: Indices, *, is_increasing: bool) -> Mask | None:
    """Without the owner's spans and stray dates, or None if that is all rows."""
    kept = None
    if spans := table.options.leave_out:
        kept = ~in_spans(spans, times, clock)
        if not kept.any():
            raise BadInputError(f"the reading option leave_out leaves no rows of {table.name}")
        table.notes.append(f"Left out {np.sum(~kept):,} rows in {', '.join(spans)}")
    rows = None if kept is None else np.flatnonzero(kept)
    found = stray_rows(times if rows is None else times[rows], is_increasing=is_increasing)
    strays, doubtful = found if rows is None else (rows[own] for own in found)
    if len(doubtful):
        table.notes.append(
            f"Kept readings from {_day(clock[doubtful[0]])} at {name_rows(table, doubtful)}. If "
            f"the clock was not yet set, use the option leave_out=/{_day(clock[doubtful].max())}"
        )
    if len(strays):
        table.notes.append(
            f"Left out {name_rows(table, strays)}, whose date of {_day(clock[strays[0]])} is far "
            "from all the others"
        )
        kept = np.ones(len(times), dtype=np.bool_) if kept is None else kept
        kept[strays] = False
    return kept


def _doubled(table: Table, times: Indices, clock: Indices) -> Mask | None:
    rows = doubled_hours(pl.Series(clock)).to_numpy()
    if not len(rows) or np.ptp((clock - times)[rows]):
        return None
    table.notes.append(
        f"An hour is doubled on {_day(clock[rows[0]])}, when the clocks went back. Its levels are "
        "averaged and its amounts added. The option time_zone keeps both hours"
    )
    doubled = np.zeros(len(times), dtype=np.bool_)
    doubled[rows] = True
    return doubled


def _day(time: np.int64) -> str:
    return str(np.datetime64(int(time) // DAY, "D"))
