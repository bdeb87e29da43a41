"""Times that are written as plain numbers."""

import re
from datetime import datetime
from typing import cast

import numpy as np
import polars as pl

from fedsense.data.names import key, words
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.times.date_order import parse_dates
from fedsense.data.times.dates import (
    DAY,
    HOUR,
    SECOND,
    Moments,
)
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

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

_SINCE = re.compile(
    r"(?i)\b(days|hours|minutes|seconds|milliseconds) since (\d{4}-\d\d?-\d\d?(?:[ T]\d[\d:]+)?)"
)
_SPREADSHEET_1970 = 25569


def as_numbers(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        column = column.str.strip_chars().str.replace(",", ".", literal=True)
    numbers = column.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None) if numbers.is_nan().any() else numbers


def is_in_digits(column: pl.Series) -> bool:
    """Whether a sample holds dates such as 20240131 or 202401312330."""
    numbers = as_numbers(column).drop_nulls()
    return bool(len(numbers)) and _compact(numbers, numbers, _usual_size(numbers)) is not None


def is_epoch(column: pl.Series) -> bool:
    """Whether a sample counts time since 1970."""
    if column.dtype != pl.String and not column.dtype.is_numeric():
        return False
    numbers = as_numbers(column).drop_nulls()
    if 2 * len(numbers) <= column.count():
        return False
    size, said = _usual_size(numbers), _unit_said(column.name)
    units = _since_1970(size)
    return bool(units) and (said in units if said else _compact(numbers, numbers, size) is None)


def numbered_time_of_day(numbers: pl.Series, subject: str) -> Moments:
    name = key(numbers.name)
    most, fractions = cast(float, numbers.max() or 0), (numbers % 1 * 100).round()
    is_whole = (fractions == 0).all()
    if most < 1:  # a spreadsheet's share of a day
        return Moments(rounded(numbers * 86400) * SECOND)
    if is_whole and re.search("period|interval", name):
        # Electricity markets number a day's periods, mostly half hours and mostly from 1.
        counts = [count for count in (24, 48, 96, 288) if abs(most - count) <= count / 24]
        if counts := counts or ([48] if re.search("settlement|trading", name) else []):
            first = 0 if numbers.min() == 0 else 1
            return Moments(rounded((numbers - first) * (DAY // counts[0])))
    elif most <= 25 and (is_whole or (fractions >= 60).any() or (fractions % 50 == 0).all()):
        return Moments(rounded(numbers * 3600) * SECOND)
    elif most <= 24 or (is_whole and 100 <= most <= 240_000):
        # 13.30, 1330 or 133000.
        digits = rounded(numbers * (10_000 if most <= 24 else 100 if most <= 2400 else 1))
        hours, minutes, seconds = digits // 10_000, digits // 100 % 100, digits % 100
        if ((minutes < 60) & (seconds < 60)).all():
            return Moments(((hours * 60 + minutes) * 60 + seconds) * SECOND)
    raise BadInputError(
        f"{subject}: {numbers.name!r} holds neither hours nor times such as 13:30. If it is no "
        "time of day, name the columns that are with the reading option time"
    )


def from_numbers(numbers: pl.Series, options: ReadOptions, subject: str) -> Moments:
    """Since 1970, since the recording began, a spreadsheet's days, or digits as in 20240131."""
    sample = numbers.drop_nulls().head(1000)
    size = _usual_size(numbers)
    if since := _SINCE.search(numbers.name.replace("_", " ")):
        origin = parse_dates(pl.Series([since[2]]), None, subject).clock[0]
        tick = _MICROSECONDS.get(_UNIT_WORDS.get(since[1].lower(), ""), DAY)
        if origin:
            return Moments(rounded(numbers * tick) + origin)
    unit = options.time_unit or _unit_said(numbers.name)
    if unit is None and (compact := _compact(numbers, sample, size)) is not None:
        return Moments(compact)
    since_1970 = _since_1970(size)
    unit = unit or (since_1970[0] if since_1970 else _unit_of_small(sample, size, subject))
    if unit == "spreadsheet-days":
        seconds = (numbers - _SPREADSHEET_1970) * 86400
        # Days are saved with few decimals, which puts 01:00 at 00:59:58.
        grain = 60 if ((seconds + 5) % 60 < 10).all() else 1
        return Moments(rounded(seconds / grain) * (grain * SECOND))
    # Zeros that are never written take no memory.
    in_utc = pl.Series(np.zeros(len(numbers), np.int64))
    return Moments(_scaled(numbers, _MICROSECONDS[unit]), in_utc if unit in since_1970 else None)


def _scaled(numbers: pl.Series, factor: float) -> pl.Series:
    """As `rounded(numbers * factor)`, but chunk by chunk into one array, which is much faster."""
    found, at = np.empty(len(numbers), np.int64), 0
    for chunk in numbers.get_chunks():
        ticks = np.rint(chunk.to_numpy() * factor)
        if not (np.abs(ticks) < 2.0**62).all():
            return rounded(numbers * factor)
        found[at : at + len(ticks)] = ticks
        at += len(ticks)
    return pl.Series(found)


def _usual_size(numbers: pl.Series) -> float:
    """Of the whole column, since a clock may be set only some time after the start."""
    present = numbers.drop_nulls()
    spread = sorted(present[at] for at in range(0, len(present), len(present) // 101 + 1))
    return float(abs(spread[len(spread) // 2]))


def _unit_said(name: str) -> str | None:
    return next((_UNIT_WORDS[word] for word in words(name)[::-1] if word in _UNIT_WORDS), None)


def _since_1970(size: float) -> list[str]:
    """Any unit puts the years 1990 to 2096 at a size of its own."""
    return [unit for unit in ("s", "ms", "us", "ns") if 6e14 < size * _MICROSECONDS[unit] < 4e15]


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


def rounded(numbers: pl.Series) -> pl.Series:
    return numbers.round().cast(pl.Int64, strict=False)
