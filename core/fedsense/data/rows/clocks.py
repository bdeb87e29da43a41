"""A table's times, by the strongest evidence that it gives for them and for their zone."""

import re
from typing import cast

import polars as pl

from fedsense.data.files.metadata import start_in
from fedsense.data.files.table import Table
from fedsense.data.names import key, legend_of, words
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.times.date_order import parse_dates
from fedsense.data.times.dates import DAY, HOUR, SECOND, Moments
from fedsense.data.times.numbered_times import as_numbers
from fedsense.data.times.parsing import kind_of, read_moments
from fedsense.data.times.time_columns import is_time_name, local_and_utc, sample_of
from fedsense.data.times.zone_words import Zone, zone_in_preamble, zone_in_text
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_ZONE_COLUMN = re.compile(
    r"(?:timezone|tz|tzcd|zeitzone|(?:utc|gmt|timezone|tz)offset)(?:in)?"
    r"(?:(?P<minutes>min(?:ute)?s?)|h|hrs?|hours?|s|secs?|seconds)?"
)
_QUARTER = HOUR // 4


def read_clock(table: Table, headers: list[str]) -> Moments:
    """What the time columns say, held against another column that gives the same time.

    Where a table gives each time both in UTC and on the local clock, UTC says when it was, and the
    clock says where the days begin.
    """
    local, utc = local_and_utc(sample_of(table.frame.select(table.headers)), headers)
    zoned = next(iter(_readings(table, utc)), None) if utc else None
    if zoned is None:
        return _from_start(table, headers, _read(table, headers, table.options))
    exact = zoned.clock if zoned.offset is None else zoned.clock - zoned.offset
    if utc == headers and (exact != zoned.clock).any():
        return zoned
    clocks = [found.clock for found in _readings(table, local)]
    for clock in clocks:
        if (offset := _offset(clock, exact)) is not None:
            return Moments((exact + offset).fill_null(clock), offset)
    # The local column may be in words that are not known here, or lack its AM and PM.
    is_near = not clocks or any(_median((clock - exact).abs()) < DAY for clock in clocks)
    if is_near and not table.options.time and all(map(is_time_name, utc)):
        return Moments(exact, exact * 0)
    return _read(table, headers, table.options)


def stated_zone(table: Table, headers: list[str]) -> Zone:
    """From the names of the time columns, or else from what stands above them."""
    names = " ".join(headers)
    if in_names := zone_in_text(names):
        return in_names
    preamble = table.stated.preamble
    legend = " ".join(legend_of(name, preamble)[:400] for name in headers)
    above = zone_in_text(table.stated.zone or "") or zone_in_preamble(preamble)
    above = above or zone_in_text(legend)
    return Zone() if "local" in words(names) and above == Zone(0) else above


def zone_column(table: Table) -> pl.Series | None:
    """Each row's zone. A lead that the column's name gives in minutes comes back in hours."""
    for name in table.headers:
        if found := _ZONE_COLUMN.fullmatch(key(name)):
            return as_numbers(table.frame[name]) / 60 if found["minutes"] else table.frame[name]
    return None


def _from_start(table: Table, headers: list[str], moments: Moments) -> Moments:
    """A recording that counts from zero, below a line that says when it began."""
    clock = moments.clock
    # Several recordings each have their own start, and the preamble gives only one.
    is_one = len(table.parts) == 1 and not table.options.where
    start = start_in(table.stated.preamble) if is_one and len(clock) > 1 else None
    if not start or kind_of(table.frame[headers[0]]) != "number" or not clock.is_sorted():
        return moments
    if not 0 <= cast(int, clock.min() or 0) <= 2 * _median(clock.diff()):
        return moments
    began = parse_dates(pl.Series([start]), table.options.date_order, table.name)
    if began.clock[0] is None:
        return moments
    table.notes.append(f"Counted {headers[0]} from the start above the header, {start}")
    offset = None if began.offset is None else began.offset.new_from_index(0, len(clock))
    return Moments(clock + began.clock[0], offset)


def _read(table: Table, headers: list[str], options: ReadOptions) -> Moments:
    columns = [table.frame[name] for name in headers]
    return read_moments(columns, options, table.name, table.stated.preamble)


def _readings(table: Table, headers: list[str]) -> list[Moments]:
    """Every way to read the columns that reads most of their cells."""
    try:
        found = [_read(table, headers, table.options)]
    except AmbiguousInputError as asked:
        answers = asked.answers if asked.option == "date_order" else ()
        found = [_read(table, headers, table.options.with_answer("date_order", a)) for a in answers]
    except BadInputError:
        found = []
    return [own for own in found if own.clock.count() > 0.9 * len(own.clock)]


def _offset(clock: pl.Series, utc: pl.Series) -> pl.Series | None:
    """The clock's lead, if it is that of a time zone in nearly every row."""
    lead = clock - utc
    offset = (lead + _QUARTER // 2) // _QUARTER * _QUARTER
    fits = ((lead - offset).abs() <= 60 * SECOND) & (offset.abs() <= 14 * HOUR)
    fits &= (offset - _median(offset)).abs() <= HOUR
    if fits.sum() <= 0.9 * len(fits):
        return None
    return offset.set(~fits.fill_null(False), None).forward_fill().backward_fill()


def _median(values: pl.Series) -> float:
    return values.quantile(0.5, "lower") or 0
