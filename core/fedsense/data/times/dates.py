"""Dates and times of day written as text.

One cell shows its own format, polars reads every cell in that format, and the rest go round again.
"""

import re
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from fedsense.data.times.time_words import HALVES_OF_DAY, MONTHS, ZONES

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
# Any other word after a time might mean "in the afternoon", and so is not passed over.
_ZONE_NAME = rf"{'|'.join(ZONES)}|(?-i:[A-Z]{{1,4}}T)"
_ZONE = (
    rf"(?P<zone>{_ZONE_NAME}|h|hrs?|uhr|uur)?\)? ?"
    rf"(?:(?P<sign>[-+])(?P<zh>\d{{1,2}}):?(?P<zm>\d\d)?)?(?: (?:{_ZONE_NAME}))?"
)
_MOMENT = re.compile(
    rf"\s*(?:(?P<A>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*),? )?(?:{_DATE})"
    rf"(?:(?:[T_:]|,? +(?:at |- )?)(?:{_CLOCK})(?: ?\(?{_ZONE})?)?\s*",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(rf"\s*(?:{_CLOCK})(?: ?\(?{_ZONE})?\s*", re.IGNORECASE)
_PLAIN = re.compile(r"\D*|\d+[-/.]\d+[-/.]\d+([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
# Forms that are first rewritten into one of those above.
_REWRITES = {
    r"[\u00a0\u202f]": " ",
    r"(\d)[时時시] ?(\d\d)[分분](?: ?(\d\d)[秒초])": "${1}:${2}:${3}",
    r"(\d)[时時시] ?(\d\d)[分분]": "${1}:${2}",
    # Words for the halves of the day, before the time or after it.
    **{
        rf"(?i)(^|[\d.日]) ?(?:{word})\.? ?(\d\d?(?:[:.]\d\d){{1,2}})$": f"${{1}} ${{2}} {half}"
        for half, word in HALVES_OF_DAY.items()
    },
    **{
        rf"(?i)(\d[:.]\d\d) ?(?:{word})\.?($| [^\d])": f"${{1}} {half}${{2}}"
        for half, word in HALVES_OF_DAY.items()
    },
    r"(?i)(^| )(\d{1,2}) ?([ap])\.? ?m\b\.?": "${1}${2}:00 ${3}m",
    r"(?i)(^| )0?0(:[\d:]+ ?[ap]m)": "${1}12${2}",
    r"(?i)((?:^| )(?:1[3-9]|2\d):[\d:]+) ?pm": "${1}",
    **{
        rf"(?i)(^|\d\.?[- /]?)(?:de )?(?:{word})\b\.?(?: de\b)?": f"${{1}}{month}"
        for month, word in MONTHS.items()
    },
    # A range, of which the start counts.
    r"(?i)(\d:\d\d[^-\u2013]*?|\d:\d\d.*?\s)\s*(?:[-\u2013]|to)\s+\d.*": "${1}",
    r"^(\d{1,2}:\d\d)-\d.*|(T\d\d:\d\d[^/]*)/\d{4}-.*": "${1}${2}",
    r"^(\d{1,2}) ?- ?\d{1,2}$": "${1}:00",
    r"^(\d\d)(\d\d) ?(UTC|Z)$": "${1}:${2} ${3}",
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
_MOST_FORMATS = 24


@dataclass(frozen=True)
class Moments:
    """Microseconds since 1970 on the clock, and that clock's lead on UTC where it is known."""

    clock: pl.Series
    offset: pl.Series | None = None
    # The part of `clock` that was counted from midnight, across a change of the clocks.
    counted: pl.Series | None = None

    def filter(self, kept: pl.Series) -> "Moments":
        offset, counted = (
            own if own is None else own.filter(kept) for own in (self.offset, self.counted)
        )
        return Moments(self.clock.filter(kept), offset, counted)


def are_dates(cells: pl.Series) -> list[bool]:
    return [_MOMENT.fullmatch(cell) is not None for cell in rewritten(cells)]


def are_times_of_day(cells: pl.Series) -> list[bool]:
    return [
        bool(_TIME_OF_DAY.fullmatch(cell) and re.search(r"(?i)[:h]|\..*\.|[ap]m", cell))
        for cell in rewritten(cells)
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
    return parse_in_order("1970-01-01 " + rewritten(cells.str.strip_chars()), "ymd", is_dated=False)


def unordered_date(cells: pl.Series) -> tuple[str, str] | None:
    """The mark and the last number of a date such as 04/03/25, if a sample has one."""
    found = (_MOMENT.fullmatch(cell) for cell in cells.drop_nulls())
    match = next((match for match in found if match and match["first"]), None)
    # Those who write AM and PM put the month first with any mark.
    return match and ("/" if match["p"] else match["mark"], match["third"])


def with_hour_24(clock: pl.Series, is_24: pl.Series) -> pl.Series:
    """24:00 ends a day, but some programs write it for the hour that begins one.

    `clock` has the first meaning, and the rows beside those times tell if the second is right.
    """
    if not is_24.any():
        return clock
    earlier = clock - is_24.fill_null(False).cast(pl.Int64) * DAY
    apart = [(own.diff().abs() > DAY // 2).sum() for own in (clock, earlier)]
    return earlier if apart[1] == 0 < apart[0] or 2 * apart[1] < apart[0] else clock


def with_late_midnights(clock: pl.Series) -> pl.Series:
    """Some meters end a day with 00:00 on that same date, right after its 23:30."""
    start = clock.head(3000)
    if start.is_sorted() or start.is_sorted(descending=True):
        return clock
    is_midnight = clock % DAY == 0
    beside = [(clock.shift(by) - clock).is_between(DAY - HOUR, DAY - 1) for by in (1, -1)]
    is_late = any(own.fill_null(False).filter(is_midnight).all() for own in beside)
    return clock + is_midnight.cast(pl.Int64) * DAY if is_late else clock


def rewritten(cells: pl.Series) -> pl.Series:
    """In English, and in the forms that are read here."""
    sample = cells.gather_every(len(cells) // 23 + 1).drop_nulls().to_list()
    # The patterns are slow to compile, and most files need none.
    if all(_PLAIN.fullmatch(cell) for cell in sample):
        return cells
    for form, plain in _REWRITES.items():
        if any(re.search(form, cell[:100]) for cell in sample):
            cells = cells.str.replace_all(form, plain)
            sample = pl.Series(sample).str.replace_all(form, plain).to_list()
    return cells


def parse_in_order(cells: pl.Series, order: str | None, *, is_dated: bool = True) -> Moments:
    """`order` is such as "dmy", and the cells are `rewritten` already."""
    clock = offset = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    left, rows, is_24 = cells, None, None
    tried: set[str] = set()
    while len(tried) < _MOST_FORMATS and (form := _next_format(left, order, tried)):
        pattern, days_on, lead = form
        tried.add(pattern)
        parsed = (
            _in_format("0 " + left, f"%H {pattern}") + DAY if days_on else _in_format(left, pattern)
        )
        before = clock.is_null() if days_on else None
        clock = parsed if rows is None else clock.scatter(rows, parsed)
        if before is not None:
            new = before & clock.is_not_null()
            is_24 = new if is_24 is None else is_24 | new
        if lead is not None:
            offset = offset.zip_with(offset.is_not_null() | clock.is_null(), pl.Series([lead]))
        if clock.null_count() == cells.null_count():
            break
        rows = (clock.is_null() & cells.is_not_null()).arg_true()
        left = rewritten(cells.gather(rows))
    if is_24 is not None and is_dated:
        clock = with_hour_24(clock, is_24)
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
        lead = round(ZONES[zone] * HOUR) if zone in ZONES else None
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
    # No directive reads the hour 24, so that too stays as written.
    kept = ("H",) if match["H"] == "24" else ()
    pattern = match.string
    for name in sorted(filter(match.group, fields.keys() - kept), key=match.start, reverse=True):
        by_length = {("%y", 4): "%Y", ("%B", 3): "%b", ("%A", 3): "%a"}
        directive = by_length.get((fields[name], len(match[name])), fields[name])
        pattern = pattern[: match.start(name)] + directive + pattern[match.end(name) :]
    return pattern
