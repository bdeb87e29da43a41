"""Dates and times of day written as text.

One cell shows its own format, polars reads every cell in that format, and the rest go round again.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import cast

import polars as pl

from fedsense.data.questions import AmbiguousInputError, quoted

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_CLOCK = r"(?P<H>\d{1,2})[:.h-]?(?P<M>\d\d)(?:[:.-]?(?P<S>\d\d)(?P<f>\.\d+)?)?(?: ?(?P<p>[ap]m\b))?"
_DATE = (
    r"(?P<Y>\d{4})(?:[-/.年] ?(?P<m>\d{1,2})(?:[-/.月] ?(?P<d>\d{1,2})[.日]?)?"
    r"|(?P<mm>\d\d)(?P<dd>\d\d))"
    r"|(?P<first>\d{1,2})(?P<mark>[-/.]) ?(?P<second>\d{1,2})[-/.] ?(?P<third>\d{4}|\d\d)"
    r"|(?:(?P<day>\d{1,2})\.?[- /]?(?P<month>[a-z]{3,9})|(?P<name>[a-z]{3,9}) (?P<nth>\d{1,2})\b)"
    r"[-, /]{0,2}(?P<year>\d{4}|\d\d)"
)
_ZONE = (
    r"(?P<zone>[a-z]{1,4})?\)? ?(?:(?P<sign>[-+])(?P<zh>\d{1,2}):?(?P<zm>\d\d)?)?(?: [a-z]{3,4})?"
)
_MOMENT = re.compile(
    rf"\s*(?:(?P<A>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*),? )?(?:{_DATE})"
    rf"(?:(?:[T_:]|,? +(?:at |- )?)(?:{_CLOCK})(?: ?\(?{_ZONE})?)?\s*",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(rf"\s*(?:{_CLOCK})(?: ?\(?{_ZONE})?\s*", re.IGNORECASE)
# Forms that are first rewritten into one of those above.
_REWRITES = {
    r"[\u{a0}\u{202f}]": " ",
    r"(?i)([ap])\.m\.": "${1}m",
    r"(?i)(^| )(\d{1,2}) ?([ap]m)": "${1}${2}:00 ${3}",
    # A range, of which the start counts.
    r"(?i)(\d:\d\d[^-\u2013]*?|\d:\d\d.*?\s)\s*(?:[-\u2013]|to)\s+\d.*": "${1}",
    r"^(\d{1,2}:\d\d)-\d.*|(T\d\d:\d\d[^/]*)/\d{4}-.*": "${1}${2}",
    r"^(\d{1,2}) ?- ?\d{1,2}$": "${1}:00",
    r"(:\d\d:\d\d)[,:](\d{3})": "${1}.${2}",
    r"^(\d{4}-\d\d-\d\d[ T]\d\d)$": "${1}:00",
    r"^(\d\d:\d\d[.]\d{1,3})$": "00:${1}",
    r"^([A-Z][a-z]{2,8})[- ](\d{4})$": "1 ${1} ${2}",
    r"^(\d{1,2}:\d\d(?::\d\d)?),? (\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4})$": "${2} ${1}",
    # C's and JavaScript's own.
    r"^\w{3} (\w{3}) +(\d{1,2}) (\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})$": "${2} ${1} ${4} ${3}",
    r"(GMT[-+]\d{4}) \(.*\)$": "${1}",
}
_DIRECTIVES = {
    "Y": "%Y",
    "m": "%m",
    "mm": "%m",
    "d": "%d",
    "dd": "%d",
    "day": "%d",
    "nth": "%d",
    "month": "%B",
    "name": "%B",
    "A": "%A",
    "M": "%M",
    "S": "%S",
    "f": "%.f",
    "p": "%p",
}
_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_ZONES = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "JST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
_MOST_FORMATS = 24


@dataclass(frozen=True)
class Moments:
    """Microseconds since 1970 on the clock, and that clock's lead on UTC where it is known."""

    clock: pl.Series
    offset: pl.Series | None = None


def are_dates(cells: pl.Series) -> list[bool]:
    return [_MOMENT.fullmatch(cell) is not None for cell in _rewritten(cells)]


def are_times_of_day(cells: pl.Series) -> list[bool]:
    return [
        bool(_TIME_OF_DAY.fullmatch(cell) and re.search(r"(?i)[:h]|\..*\.|[ap]m", cell))
        for cell in _rewritten(cells)
    ]


def plain_dates(sample: pl.Series, column: pl.Expr) -> pl.Expr | None:
    """A strict parser for a column whose sample has one clear format, with no zone or in UTC."""
    form = _next_format(sample.head(1), None, set())
    if form is None:
        return None
    pattern, days_on, lead = form
    if days_on or lead or _in_format(sample, pattern).has_nulls():
        return None
    moments = column.str.to_datetime(pattern, time_unit="us", cache=False)
    return moments if lead is None else moments.dt.replace_time_zone("UTC")


def parse_times_of_day(cells: pl.Series) -> Moments:
    return _parse("1970-01-01 " + _rewritten(cells.str.strip_chars()), "ymd")


def parse_dates(cells: pl.Series, date_order: str | None, subject: str) -> Moments:
    """Null where a cell is no date."""
    cells = _rewritten(cells)
    sample = cells.gather_every(len(cells) // 500 + 1).drop_nulls()
    unsure = [m for cell in sample if (m := _MOMENT.fullmatch(cell)) and m["first"]]
    if date_order or not unsure:
        return _parse(cells, _ORDERS.get(date_order or ""))
    orders = ["day-first", "month-first"]
    if unsure[0]["mark"] == ".":  # nobody who puts the month first writes dots
        orders.pop()
    if len(unsure[0]["third"]) == 2:
        orders.append("year-first")
    readings = _best_readings(cells, list(_best_readings(sample, orders)))
    first, *others = readings.values()
    for other in others:
        if (differs := first.clock != other.clock).any():
            example = quoted(cells.filter(differs)[0])
            question = f"{subject}: dates such as {example} can be read in more than one order"
            raise AmbiguousInputError(question, "date_order", readings)
    return first


def _best_readings(cells: pl.Series, orders: list[str]) -> dict[str, Moments]:
    readings = {order: _parse(cells, _ORDERS[order]) for order in orders}
    most = max(reading.clock.count() for reading in readings.values())
    best = {order: found for order, found in readings.items() if found.clock.count() == most}
    spans = {order: cast(float, found.clock.std() or 0) for order, found in best.items()}
    # Any day of a month is also a two-digit year, but scatters the readings over decades.
    if "year-first" in best and spans["year-first"] > min(spans.values()):
        del best["year-first"]
    return best


def _rewritten(cells: pl.Series) -> pl.Series:
    sample = cells.gather_every(len(cells) // 23 + 1)
    for form, plain in _REWRITES.items():
        if sample.str.contains(form).any():
            cells, sample = (part.str.replace_all(form, plain) for part in (cells, sample))
    return cells


def _parse(cells: pl.Series, order: str | None) -> Moments:
    clock = offset = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    left, rows = cells, None
    tried: set[str] = set()
    while len(tried) < _MOST_FORMATS and (form := _next_format(left, order, tried)):
        pattern, days_on, lead = form
        tried.add(pattern)
        parsed = _in_format(left, pattern)
        parsed = parsed + DAY if days_on else parsed
        clock = parsed if rows is None else clock.scatter(rows, parsed)
        if lead is not None:
            offset = offset.zip_with(offset.is_not_null() | clock.is_null(), pl.Series([lead]))
        if clock.null_count() == cells.null_count():
            break
        rows = (clock.is_null() & cells.is_not_null()).arg_true()
        left = cells.gather(rows)
    return Moments(clock, offset if offset.count() else None)


def _in_format(cells: pl.Series, pattern: str) -> pl.Series:
    moment = pl.first().str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    parsed = cells.to_frame().lazy().select(moment).collect(engine="streaming").to_series()
    # %Y also reads "24", as the year 24.
    earliest = datetime(1000, 1, 1)
    if isinstance(first := parsed.min(), datetime) and first < earliest:
        parsed = parsed.set(parsed < earliest, None)
    return parsed.to_physical()


def _next_format(
    cells: pl.Series, order: str | None, tried: set[str]
) -> tuple[str, bool, int | None] | None:
    """A format not yet tried, whether its hour is 24, and its zone's lead on UTC."""
    for cell in cells.gather_every(len(cells) // 200 + 1).drop_nulls():
        match = _MOMENT.fullmatch(cell)
        if not match or (match["first"] and not order):
            continue
        zone = (match["zone"] or "").upper()
        lead = _ZONES[zone] * HOUR if zone in _ZONES else None
        if match["sign"]:
            size = int(match["zh"]) * HOUR + int(match["zm"] or 0) * 60 * SECOND
            lead = size if match["sign"] == "+" else -size
        if (pattern := _format(match, order or "")) not in tried:
            return pattern, match["H"] == "24", lead
    return None


def _format(match: re.Match[str], order: str) -> str:
    """The cell, with a directive for each field. Its zone stays as it is written."""
    fields = _DIRECTIVES | {"year": "%y"}
    fields |= {
        name: f"%{part}" for name, part in zip(("first", "second", "third"), order, strict=False)
    }
    fields["H"] = "%I" if match["p"] else "%H"
    # No directive reads 24:00, so that too stays as written.
    kept = ("H", "M", "S", "f") if match["H"] == "24" else ()
    pattern = match.string
    for name in sorted(filter(match.group, fields.keys() - kept), key=match.start, reverse=True):
        by_length = {("%y", 4): "%Y", ("%B", 3): "%b", ("%A", 3): "%a"}
        directive = by_length.get((fields[name], len(match[name])), fields[name])
        pattern = pattern[: match.start(name)] + directive + pattern[match.end(name) :]
    return pattern
