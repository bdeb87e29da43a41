"""What a file says about its readings, outside its cells and the names of its columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from zoneinfo import available_timezones

from fedsense.data.files.cells import DATE, is_value
from fedsense.data.names import key

Keys = tuple[str, ...]
# What is written beside a table, by the path of keys that leads to it.
Facts = dict[Keys, str]

_ZONE_KEYS = ("timezone", "tz", "timezonename", "timezoneid", "tzid")
_OFFSET = re.compile(r"UTC[-+]\d\d:\d\d")
_UNIT_KEY = re.compile(r"(units?(code|ofmeasure(ment)?)?|uom)$")
_DESCRIPTION = re.compile(r"(meta(data)?|type|info|header|attributes|properties)$")
_START = re.compile(
    r"(?im)^\W{0,9}(?:(?:test|log|logging|recording|measurement|run|session)[ _])?"
    r"start(?:ed)?(?:[ _/]?(?:date|time|at)){0,2}[:=,; \t]+(.{1,60})$"
)
# Systems of units, and ways of writing a time.
_NO_UNITS = ("metric", "imperial", "standard", "si", "us", "uk", "english", "iso8601", "unixtime")


@dataclass(frozen=True)
class Stated:
    # The zone of times that give none: a name such as "Europe/Rome", or "UTC+10:00".
    zone: str | None = None
    # The next three go by header.
    units: Mapping[str, str] = field(default_factory=dict)
    # Amounts over an interval, such as energy or rain.
    amounts: frozenset[str] = frozenset()
    # Columns whose value covers the interval that ends at the row's time.
    ends: frozenset[str] = frozenset()
    # The text above the header.
    preamble: str = ""


def zone_in(facts: Facts) -> str | None:
    """An offset in seconds comes first: the services that give one apply it to every row."""
    named = {key(keys[-1]): text for keys, text in facts.items() if keys}
    if re.fullmatch(r"-?\d{1,5}", seconds := named.get("utcoffsetseconds", "")):
        hours, minutes = divmod(abs(int(seconds)) // 60, 60)
        return f"UTC{'-' if seconds.startswith('-') else '+'}{hours:02}:{minutes:02}"
    zones = [named[name] for name in _ZONE_KEYS if name in named]
    known = (zone for zone in zones if _OFFSET.fullmatch(zone) or zone in available_timezones())
    return next(known, None)


def start_in(preamble: str) -> str | None:
    """When a recording began, from one line, or from one for the date and one for the time."""
    said = _START.findall(preamble)
    dates = {found[0] for text in said if (found := DATE.search(text))}
    clocks = {found[0] for text in said if (found := re.search(r"\d\d?:\d\d.*", text))}
    return f"{dates.pop()} {clocks.pop()}" if len(dates) == len(clocks) == 1 else None


def units_in(facts: Facts, path: Keys, headers: list[str], only: str | None) -> dict[str, str]:
    """The units of the table at `path`. One that names no column is that of the `only` one."""
    # A column is meant by its last key, and a column of bare values by that of its list.
    own = [(key(re.split(r"\.(?=\D)", h.removesuffix(".value"))[-1]), h) for h in headers]
    names = dict([(key(path[-1]), only), *own] if path else own)
    found: dict[str, tuple[int, str]] = {}
    for keys, text in facts.items():
        said = [part for part in keys if _UNIT_KEY.search(key(part))]
        if not said or is_value(text) or not text or text.lower() in _NO_UNITS:
            continue
        rest = [bare for part in keys if (bare := _UNIT_KEY.sub("", key(part)))]
        header = names.get(rest[-1]) if rest else None
        if header is None and _UNIT_KEY.fullmatch(key(keys[-1])):
            is_around = keys[:-1] == path[: len(keys) - 1]
            header = only if is_around or _DESCRIPTION.search(key(keys[-2])) else None
        # "hourly_units" are nearer to the table "hourly" than "daily_units" are.
        nearness = len({*rest} & {*map(key, path)})
        if header and nearness >= found.get(header, (0, ""))[0]:
            found[header] = (nearness, text.rpartition(":")[2])
    return {header: unit for header, (_, unit) in found.items()}
