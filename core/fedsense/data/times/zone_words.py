"""The time zone that a column's name, a caption or a cell states."""

import re
from dataclasses import dataclass
from functools import cache
from zoneinfo import available_timezones

from fedsense.data.times.dates import HOUR, SECOND
from fedsense.data.times.time_words import REGIONS, ZONES

_OFFSET = r"([-+\u2212]) ?(\d{1,2})(?::?(\d\d)|(\.\d+))?(?!\d)"
_STATEMENT = re.compile(
    r"(?i)^\W*(?:time ?_?(?:zone|reference|standard)|tz|zeitzone|fuseau horaire"
    r"|utc.offset(?:.seconds)?)\b"
    r"|\b(?:times|timestamps|dates)\b[\w ]{0,24} (?:in|are)\b"
)


@dataclass(frozen=True)
class Zone:
    """A fixed lead on UTC in microseconds, a zone by its name, or both.

    People write "CET" both for the fixed lead and for clocks that follow daylight saving.
    """

    offset: int | None = None
    name: str | None = None

    def __bool__(self) -> bool:
        return self.offset is not None or self.name is not None


def zone_in_text(text: str) -> Zone:
    """As in "Date Time, GMT+01:00", "time_utc", "MTU (CET/CEST)" or "Europe/Paris"."""
    for name in re.findall(r"[A-Z][A-Za-z]+(?:/[A-Z][\w+-]+){1,2}", text):
        if name in zone_names():
            return Zone(name=name)
    capitals = {*re.findall(r"[A-Z]{3,4}(?![A-Za-z])", re.sub(r"[A-Z]{5,}", "", text))}
    for name, (winter, summer, *others) in REGIONS.items():
        if {winter, summer} <= capitals or any(re.search(rf"\b{n}\b", text) for n in others):
            return Zone(name=name)
    if lead := re.search(rf"(?i)(?:utc|gmt) ?{_OFFSET}|\({_OFFSET}(?<=:\d\d)\)", text):
        return Zone(_lead(lead[0]))
    if re.search(
        r"(?i)(?<![a-z])(utc|gmt)(?![a-z])|(?-i:UTC|Utc|\bUT\b)|utc(?=time|date)|(time|date)utc"
        r"|universal time",
        text,
    ):
        return Zone(0, "Europe/London" if "GMT" in capitals else None)
    for sign in sorted(capitals & ZONES.keys() - {"WET", "WEST"}):
        region = next((name for name, signs in REGIONS.items() if sign in signs), None)
        return Zone(round(ZONES[sign] * HOUR), region)
    return Zone()


def zone_in_preamble(preamble: str) -> Zone:
    """From "Time zone: UTC", "All times are in CET", or such a name with its value below it."""
    lines = preamble.splitlines()
    rows = [[cell[:400].strip('" ') for cell in re.split(r"[,;\t]", line)] for line in lines]
    found = []
    for line, row, below in zip(lines, rows, [*rows[1:], []], strict=False):
        if len(row) == len(below) > 2:
            found += [
                zone_in_cell(below[at]) for at, name in enumerate(row) if _STATEMENT.search(name)
            ]
        if statement := _STATEMENT.search(line[:400]):
            found.append(zone_in_cell(line[statement.end() : 400].strip('":=,;\t ')))
    offset = next((zone.offset for zone in found if zone.offset is not None), None)
    return Zone(offset, next((zone.name for zone in found if zone.name), None))


@cache
def zone_names() -> set[str]:
    return available_timezones()


def zone_in_cell(value: str) -> Zone:
    """A zone where one is expected, so that a plain number is a lead in hours or seconds."""
    if re.fullmatch(r"-?[1-9]\d{3,4}(\.0)?", value) and float(value) % 1800 == 0:
        return Zone(round(float(value)) * SECOND if abs(float(value)) <= 14 * 3600 else None)
    # Three digits may be minutes, and Windows names a zone by the lead that it has in winter.
    if re.fullmatch(r"[-+]?\d{3}|\((UTC|GMT)[-+\d:]*\) (?!Coordinated|.* Time).+", value):
        return Zone()
    signed = f"+{value}" if value[:1].isdigit() else value
    return Zone(_lead(signed)) if re.fullmatch(_OFFSET, signed) else zone_in_text(value)


def _lead(text: str) -> int | None:
    match = re.search(_OFFSET, text)
    assert match
    hours = int(match[2]) + int(match[3] or 0) / 60 + float(match[4] or 0)
    return round(hours * HOUR) * (1 if match[1] == "+" else -1) if hours <= 14 else None
