"""What the columns that tell the time say."""

import polars as pl

from fedsense.data.names import key, split_unit
from fedsense.data.times.date_order import parse_dates
from fedsense.data.times.dates import (
    DAY,
    HOUR,
    SECOND,
    Moments,
    are_dates,
    are_times_of_day,
    parse_times_of_day,
    with_hour_24,
)
from fedsense.data.times.numbered_times import (
    as_numbers,
    from_numbers,
    numbered_time_of_day,
    rounded,
)
from fedsense.data.times.time_words import PARTS
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions


def read_moments(
    columns: list[pl.Series], options: ReadOptions, subject: str, preamble: str = ""
) -> Moments:
    """One column of moments, or a day and a time of day, each in one column or in parts."""
    if len(columns) == 1:
        return _moments(columns[0], options, subject, preamble)
    columns = sorted(columns, key=lambda column: kind_of(column) == "clock")
    parts = date_parts([column.name for column in columns])
    if kind_of(columns[0]) == "number" and (
        "year" in parts or (len(columns) > 2 and "hour" not in parts)
    ):
        days, columns = _days_in_parts(columns, parts, subject)
    else:
        days = _moments(columns.pop(0), options, subject, preamble).clock // DAY * DAY
    if not columns:
        return Moments(days)
    within = _time_of_day(columns[0], subject)
    clock = within.clock
    for column, size in zip(columns[1:], (60 * SECOND, SECOND), strict=False):
        clock += rounded(as_numbers(column) * size)
    if kind_of(columns[0]) == "number" and len(columns) == 1:
        return Moments(days + clock, counted=_counted(days, clock))
    return Moments(with_hour_24(days + clock, clock // HOUR == 24), within.offset)


def kind_of(column: pl.Series) -> str | None:
    """Whether most cells are a "date", a "clock" or a "number"."""
    cells = column.drop_nulls()
    cells = cells.gather_every(len(cells) // 47 + 1).rechunk()
    if cells.is_empty():
        return None
    if cells.dtype in (pl.Date, pl.Datetime):
        # Excel keeps a time of day as a moment on its day zero.
        return "clock" if (cells.dt.year() <= 1900).all() else "date"
    if cells.dtype in (pl.Time, pl.Duration):
        return "clock"
    if cells.dtype.is_numeric():
        return "number"
    text = cells.cast(pl.String).str.strip_chars().str.head(100)
    if 2 * text.str.contains(r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$").sum() > len(text):
        return "number"
    # 18.05.04 could be either, but no date has a day 00, or a month 00 or 30.
    dotted_clock = text.str.contains(r"^(0?0\.\d\d|\d\d?\.(00|1[3-9]|[2-5]\d))\.\d\d$").any()
    if not dotted_clock and 2 * sum(are_dates(text)) > len(text):
        return "date"
    # A time of day with an unknown word beside it must be refused, not passed over.
    worded = text.str.contains(r"^[^-+\d]{0,8}\d{1,2}:\d\d(:\d\d)?\D{0,12}$").sum()
    return "clock" if 2 * max(sum(are_times_of_day(text)), worded) > len(text) else None


def date_parts(names: list[str]) -> dict[str, str]:
    """For each part of a time that has a column, such as "year" or "hour", that column."""
    parts: dict[str, str] = {}
    for part, spellings in PARTS.items():
        # With no year, "MM" is no month.
        for name in names if part != "month" or "year" in parts else ():
            own = {key(split_unit(name)[0]), *{"yyyy", "mi"}.intersection(_capitals(name))}
            if not own.isdisjoint(spellings) and name not in parts.values():
                parts.setdefault(part, name)
    return parts


def _capitals(name: str) -> list[str]:
    """A pattern may be spread over columns, as in "Date in YYYY", "MM", "DD", "MI local"."""
    return [word.lower() for word in name.split() if word.isupper()]


def _days_in_parts(
    columns: list[pl.Series], parts: dict[str, str], subject: str
) -> tuple[pl.Series, list[pl.Series]]:
    """The days, and the columns that are left for the time of day."""
    named = {column.name: column for column in columns}
    if not {"year", "month", "day"} <= parts.keys() and not {"year", "day of year"} <= parts.keys():
        if len(columns) < 3:
            raise BadInputError(f"{subject}: a time in parts needs a year, a month and a day")
        parts = dict(zip(("year", "month", "day"), named, strict=False))
    year = as_numbers(named.pop(parts["year"]))
    year += (year < 100) * 1900.0 + (year < 69) * 100.0
    if "day of year" in parts:
        digits, form = year * 1000 + as_numbers(named.pop(parts["day of year"])), "%Y%j"
    else:
        month, day = (as_numbers(named.pop(parts[part])) for part in ("month", "day"))
        digits, form = year * 10_000 + month * 100 + day, "%Y%m%d"
    days = digits.cast(pl.Int64, strict=False).cast(pl.String).str.to_date(form, strict=False)
    within = [named.pop(parts[part]) for part in ("hour", "minute", "second") if part in parts]
    rest = [*named.values()]
    return days.dt.epoch("us"), within + rest if "hour" in parts else rest + within


def _counted(days: pl.Series, within: pl.Series) -> pl.Series | None:
    """Markets count a day's hours or periods straight on, to 23 or 25 when clocks change."""
    rows = pl.DataFrame({"day": days, "within": within})
    last = pl.col("within").max().over("day")
    # Hours that are numbered from 0 are those of the clock.
    is_period = (within % HOUR != 0).any()
    if not is_period and (within == 0).any():
        return None
    is_odd = (last >= DAY + (not is_period)) | (last < DAY - HOUR + (not is_period))
    counted = rows.select(pl.col("within") * is_odd).to_series().fill_null(0)
    return counted if counted.max() else None


def _time_of_day(column: pl.Series, subject: str) -> Moments:
    if column.dtype == pl.Datetime:
        column = column.dt.time()
    if column.dtype == pl.Time:
        return Moments(column.to_physical() // 1000)
    if column.dtype == pl.Duration:
        return Moments(column.dt.total_microseconds())
    if kind_of(column) != "number":
        return parse_times_of_day(column.cast(pl.String))
    return numbered_time_of_day(as_numbers(column), subject)


def _moments(column: pl.Series, options: ReadOptions, subject: str, preamble: str) -> Moments:
    kind = kind_of(column)
    if kind == "number":
        return from_numbers(as_numbers(column), options, subject)
    if kind == "clock":
        clock = _time_of_day(column, subject).clock
        midnights = (clock.forward_fill().diff() < -DAY // 2).fill_null(False)
        return Moments(clock + midnights.cum_sum().cast(pl.Int64) * DAY)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        clock = column.dt.replace_time_zone(None).dt.epoch("us")
        return Moments(clock, clock - column.dt.epoch("us"))
    if column.dtype.is_temporal():
        return Moments(column.dt.epoch("us"))
    said = f"{column.name}\n{preamble}"
    return parse_dates(column.cast(pl.String), options.date_order, subject, said)
