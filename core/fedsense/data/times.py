"""Which columns tell the time, and what they say."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from fedsense.data.dates import (
    DAY,
    HOUR,
    SECOND,
    Moments,
    are_dates,
    are_times_of_day,
    parse_dates,
    parse_times_of_day,
)
from fedsense.data.names import key, split_unit, words
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_PARTS = {
    "year": ("year", "yr", "yyyy", "yy"),
    "month": ("month", "mo", "mon", "mm"),
    "day": ("day", "dy", "dd"),
    "hour": ("hour", "hr", "hh"),
    "minute": ("minute", "min", "mn", "mm"),
    "second": ("second", "sec", "ss"),
}
_TIME_NAME = re.compile(
    r"(utc|local|unix|measured?|mess|sample)?(date|datum|time|datetime|timestamp|ts|t|dt|epoch"
    r"|zeit|yyyymmdd|millis|seconds|(time|seconds)?elapsed(time)?|unix)"
    r"(utc|local|s|sec|seconds|[mun]s)?"
)
_WITHIN_DAY = re.compile(r"hour(ending)?|hr|hh(mm)?|time|(settlement|trading)period")
_MICROSECONDS = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": SECOND, "min": 60 * SECOND, "h": HOUR}
_UNIT_WORDS = {
    **{unit: unit for unit in _MICROSECONDS},
    "μs": "us",
    "millis": "ms",
    "milliseconds": "ms",
    "sec": "s",
    "seconds": "s",
    "minutes": "min",
    "hours": "h",
}

_SPREADSHEET_1970 = 25569


def is_time_name(name: str) -> bool:
    """Whether a name says no more than "the time", so that any file's time column will do."""
    bare = key(split_unit(name)[0])
    return not bare or bool(_TIME_NAME.fullmatch(bare)) or any(bare in p for p in _PARTS.values())


def guess_time_columns(frame: pl.DataFrame) -> list[str]:
    """`frame` is a sample. A period's start is preferred to its end."""
    names = sorted(frame.columns, key=lambda name: (_is_end(name), frame[name].n_unique() == 1))
    kinds = {name: _kind(frame[name]) for name in names}
    dates, clocks, numbers = (
        [n for n in names if kinds[n] == k] for k in ("date", "clock", "number")
    )
    named = [name for name in numbers if _TIME_NAME.fullmatch(key(split_unit(name)[0]))]
    # A bare "T" is a temperature more often than a time.
    named = [n for n in named if key(n) not in ("t", "dt", "ts") or _is_monotonic(frame[n])]
    named = [n for n in named if not re.fullmatch(r"(?i)[°º]?[cfk]", split_unit(n)[1] or "")]
    parts = _date_parts(numbers)
    if full := [name for name in dates if not _whole_days(frame[name])]:
        return full[:1]
    if not dates and {"year", "month", "day"} <= parts.keys():
        return [*parts.values()] if "hour" in parts else [*parts.values()][:3] + clocks[:1]
    days = dates or [name for name in named if re.search("dat|yyyy", key(name))]
    within = clocks or [name for name in numbers if _WITHIN_DAY.fullmatch(key(name))]
    if days:
        return days[:1] + within[:1]
    return (named or clocks)[:1]


def read_moments(columns: list[pl.Series], options: ReadOptions, subject: str) -> Moments:
    """One column of moments, a date and a time of day, or year, month, day and so on."""
    if len(columns) == 1:
        return _moments(columns[0], options, subject)
    columns = sorted(columns, key=lambda column: _kind(column) == "clock")
    if len(columns) > 2:
        return _from_parts(columns, subject)
    days = _moments(columns[0], options, subject)
    within = _time_of_day(columns[1], subject)
    return Moments(days.clock // DAY * DAY + within.clock, within.offset)


def _is_end(name: str) -> bool:
    return not {"end", "to", "until", "bis"}.isdisjoint(words(name))


def _kind(column: pl.Series) -> str | None:
    cells = column.drop_nulls()
    cells = cells.gather_every(len(cells) // 47 + 1)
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
    return "clock" if 2 * sum(are_times_of_day(text)) > len(text) else None


def _numbers(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        column = column.str.strip_chars().str.replace(",", ".", literal=True)
    numbers = column.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None) if numbers.is_nan().any() else numbers


def _is_monotonic(column: pl.Series) -> bool:
    return bool((_numbers(column).diff() > 0).all())


def _whole_days(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        clocks = column.str.extract(r"[ T_](\d{1,2}[:.h-]?\d\d(?:[:.]\d\d)?)\b.*", 0)
        has_clock = column.str.contains(r"\d:\d|[ T_]\d\d[.h-]\d\d|T\d{4}|(?i)\d ?[ap]m")
        return not (has_clock & ~clocks.str.contains(r"^.0?0:00(:00)?$").fill_null(False)).any()
    return column.dtype == pl.Date or bool((column.dt.time().to_physical() == 0).all())


def _date_parts(names: list[str]) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part, spellings in _PARTS.items():
        for name in names:
            if key(split_unit(name)[0]) in spellings and name not in parts.values():
                parts.setdefault(part, name)
    return parts


def _from_parts(columns: list[pl.Series], subject: str) -> Moments:
    clock = _time_of_day(columns.pop(), subject).clock if _kind(columns[-1]) == "clock" else 0
    frame = pl.DataFrame([_numbers(column) for column in columns])
    parts = _date_parts(frame.columns)
    if len(parts) < len(columns):
        parts = dict(zip(_PARTS, frame.columns, strict=False))
    if not {"year", "month", "day"} <= parts.keys():
        raise BadInputError(f"{subject}: a time in parts needs a year, a month and a day")
    year, month, day = (frame[parts[part]] for part in ("year", "month", "day"))
    digits = (year * 10_000 + month * 100 + day).cast(pl.Int64, strict=False).cast(pl.String)
    moments = digits.str.to_date("%Y%m%d", strict=False).dt.epoch("us") + clock
    for part, size in (("hour", HOUR), ("minute", 60 * SECOND), ("second", SECOND)):
        if part in parts:
            moments += _rounded(frame[parts[part]] * size)
    return Moments(moments)


def _time_of_day(column: pl.Series, subject: str) -> Moments:
    if column.dtype == pl.Datetime:
        column = column.dt.time()
    if column.dtype == pl.Time:
        return Moments(column.to_physical() // 1000)
    if column.dtype == pl.Duration:
        return Moments(column.dt.total_microseconds())
    if _kind(column) != "number":
        return parse_times_of_day(column.cast(pl.String))
    numbers = _numbers(column)
    if (numbers < 1).all():  # a spreadsheet's share of a day
        return Moments(_rounded(numbers * 86400) * SECOND)
    if "period" in key(column.name):  # electricity markets number a day's half hours from 1
        return Moments(_rounded((numbers - 1) * HOUR / 2))
    if (numbers <= 25).all() and (numbers % 1 == 0).all():
        return Moments(_rounded(numbers * HOUR))
    if (numbers >= 100).any() and ((numbers % 100 < 60) & (numbers <= 2400)).all():
        return Moments(_rounded(numbers // 100 * HOUR + numbers % 100 * 60 * SECOND))
    raise BadInputError(f"{subject}: {column.name!r} holds neither hours nor times such as 13:30")


def _moments(column: pl.Series, options: ReadOptions, subject: str) -> Moments:
    kind = _kind(column)
    if kind == "number":
        return _from_numbers(_numbers(column), options, subject)
    if kind == "clock":
        clock = _time_of_day(column, subject).clock
        return Moments(
            clock
            + (clock.forward_fill().diff() < -DAY // 2).fill_null(False).cum_sum().cast(pl.Int64)
            * DAY
        )
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        clock = column.dt.replace_time_zone(None).dt.epoch("us")
        return Moments(clock, clock - column.dt.epoch("us"))
    if column.dtype.is_temporal():
        return Moments(column.dt.epoch("us"))
    return parse_dates(column.cast(pl.String), options.date_order, subject)


def _from_numbers(numbers: pl.Series, options: ReadOptions, subject: str) -> Moments:
    """Since 1970, since the recording began, a spreadsheet's days, or digits as in 20240131."""
    sample = numbers.drop_nulls().head(1000)
    size = abs(sample.sort()[len(sample) // 2])
    said = [_UNIT_WORDS[word] for word in words(numbers.name) if word in _UNIT_WORDS]
    unit = options.time_unit or (said[-1] if said else None)
    if unit is None and (compact := _compact(numbers, sample, size)) is not None:
        return Moments(compact)
    # Any unit puts the years 1990 to 2096 at a size of its own.
    since_1970 = [u for u in ("s", "ms", "us", "ns") if 6e14 < size * _MICROSECONDS[u] < 4e15]
    unit = unit or (since_1970[0] if since_1970 else _unit_of_small(sample, size, subject))
    if unit == "spreadsheet-days":
        seconds = (numbers - _SPREADSHEET_1970) * 86400
        # Days are saved with few decimals, which puts 01:00 at 00:59:58.
        grain = 60 if ((seconds + 5) % 60 < 10).all() else 1
        return Moments(_rounded(seconds / grain) * (grain * SECOND))
    # In one pass, and with zeros that are never written: fresh memory is what costs time here.
    ticks = (pl.first() * _MICROSECONDS[unit]).round().cast(pl.Int64, strict=False)
    clock = numbers.to_frame().lazy().select(ticks).collect(engine="streaming").to_series()
    in_utc = pl.Series(np.zeros(len(clock), np.int64))
    return Moments(clock, in_utc if unit in since_1970 else None)


def _compact(numbers: pl.Series, sample: pl.Series, size: float) -> pl.Series | None:
    digits = f"{size:.0f}"
    if len(digits) not in (8, 10, 12, 14) or not "1950" <= digits[:4] < str(
        datetime.now().year + 2
    ):
        return None

    def read(part: pl.Series) -> pl.Series:
        text = part.cast(pl.Int64, strict=False).cast(pl.String).str.pad_end(14, "0")
        return text.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("us")

    return read(numbers) if read(sample).count() > 0.9 * len(sample) else None


def _unit_of_small(sample: pl.Series, size: float, subject: str) -> str:
    name, gaps = key(sample.name), sample.diff().abs().drop_nulls()
    gap = gaps.filter(gaps > 0).min() or 1
    assert isinstance(gap, float | int)
    could_be_days = 30_000 < size < 60_000 and gap <= 31
    in_minutes = any(abs(gap * 1440 / minutes - 1) < 0.02 for minutes in (1, 5, 10, 15, 30, 60))
    if could_be_days and (in_minutes or re.search("dat|day", name)):
        return "spreadsheet-days"
    # Clocks that count milliseconds give whole numbers, and seldom multiples of 60.
    seconds = "elapsed" in name or gap % 1 or gap == 1 or (gap % 60 == 0 and gap <= 86400)
    if seconds and not could_be_days:
        return "s"
    question = f"{subject}: {sample.name!r} counts time ({sample[0]:g}, ...) in an unknown unit"
    raise AmbiguousInputError(question, "time_unit", [*_MICROSECONDS, "spreadsheet-days"])


def _rounded(numbers: pl.Series) -> pl.Series:
    return numbers.round().cast(pl.Int64, strict=False)
