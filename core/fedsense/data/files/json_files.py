"""JSON and JSON Lines, whose readings may lie anywhere inside."""

import codecs
import re
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from pydantic_core import from_json

from fedsense.data.files.json_lists import AXES
from fedsense.data.files.json_tables import Found, find_tables
from fedsense.data.files.metadata import Stated, units_in, zone_in
from fedsense.data.files.shapes import VALUE_NAMES, guess_long_form
from fedsense.data.files.sheets import Sheet, is_picked, stack
from fedsense.data.files.sizes import memory_allowed, past_memory
from fedsense.data.files.unpacking import File
from fedsense.data.names import key
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions

_START = re.compile(rb'\A(\[\s*)+(\{\s*"|\[\s*["\d])|^\{\s*"', re.MULTILINE)
# What a list, an object and a value each take as Python objects, roughly.
_BYTES_PER = {b"[": 100, b"{": 200, b",": 50}
_NAMED_IN_NOTE = 5


def is_json(start: bytes) -> bool:
    return _START.search(start) is not None


def read_json(file: File, options: ReadOptions) -> list[Sheet]:
    """The table with times and the most numbers, unless the option `sheet` names another."""
    tables = find_tables(_records(file, options), file)
    picked = [one for one in tables if options.sheet and is_picked(one.name, options.sheet)]
    if not tables:
        return []
    best = max(picked or tables, key=_worth)
    alike = [one for one in picked or tables if one is best or _are_alike(one, best)]
    sheet = _side_by_side(alike, file) if len(alike) > 1 else _sheet(best, file)
    if picked:
        return [replace(sheet, name=f"{file.name}/{best.name}")]
    # Lists without times, such as a place's coordinates, are not missed unless they lie beside it.
    others = [
        one.name if one.path != best.path else one.headers[0]
        for one in tables
        if one not in (*alike, *best.ancestors)
        and one.rows > 1
        and (one.time or not best.time or (one.path == best.path and one.parent is best.parent))
    ]
    if others:
        named = ", ".join(others[:_NAMED_IN_NOTE])
        note = f"Left out {named} in {file.name} (the option sheet picks another list)"
        sheet = replace(sheet, notes=(note,))
    return [sheet]


def _records(file: File, options: ReadOptions) -> list[object]:
    content = file.read().removeprefix(codecs.BOM_UTF8)
    allowed = memory_allowed(file.stored_size)
    if sum(size * content.count(mark) for mark, size in _BYTES_PER.items()) > allowed:
        raise past_memory(file.name, allowed)
    if options.growing and not content.lstrip().startswith(b"["):
        # One object that is spread over lines needs its last line, and is read whole.
        with suppress(BadInputError):
            return _parse(File(file.name, content).whole_lines().read(), file.name)
    return _parse(content, file.name)


def _parse(content: bytes, name: str) -> list[object]:
    # Lines become a list, and keep their numbers. No text in JSON can hold a line end.
    start, end = (b"[", b"]") if re.match(rb"\s*\[", content) else (b"{", b"}")
    listed = re.sub(rb"\%b[ \t\r]*[\n\r](?=\s*\%b)" % (end, start), end + b",\n", content)
    try:
        values: list[object] = from_json(b"[%b]" % listed, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LIMITS.too_deep(name) from None
        raise BadInputError(f"{name} is not JSON Lines or JSON: {str(error)[:100]}") from None
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _worth(table: Found) -> tuple[bool, int]:
    parent = table.parent
    # A record's list of names and values is timed by that record.
    is_long = parent is not None and parent.time and guess_long_form(table.headers)
    is_timed = bool(table.time or is_long)
    return is_timed and table.rows > 1, table.rows * (1 + table.numbers) * (10 if is_timed else 1)


def _are_alike(one: Found, other: Found) -> bool:
    """As are the lists under "temperature" and "humidity", each of times and values."""
    same_depth = len(one.path) == len(other.path) and one.path != other.path
    return same_depth and one.time is not None and one.headers == other.headers


def _sheet(table: Found, file: File) -> Sheet:
    frame, facts = table.frame(), table.facts()
    if table.time in AXES and "time" not in frame.columns and table.parent:
        frame = frame.rename({table.time: "time"})
    measured = [name for name in table.headers if key(name) in VALUE_NAMES] or table.measured
    units = units_in(facts, table.path, table.headers, measured[0] if len(measured) == 1 else None)
    return Sheet(file.name, frame, stated=Stated(zone_in(facts), units))


def _side_by_side(tables: list[Found], file: File) -> Sheet:
    """Each list's columns are named after the keys in which its path differs from the others."""
    differing = [len(set(keys)) > 1 for keys in zip(*(one.path for one in tables), strict=True)]
    units: dict[str, str] = {}
    frames, time = [], tables[0].time
    for table in tables:
        sheet = _sheet(table, file)
        label = ".".join(part for part, own in zip(table.path, differing, strict=True) if own)
        names = {
            name: label if key(name) in VALUE_NAMES else f"{label}.{name}"
            for name in table.headers
            if name != time and name in sheet.frame.columns
        }
        frames.append(sheet.frame.rename(names))
        units |= {names.get(name, name): unit for name, unit in sheet.stated.units.items()}
    shared = [name for name in frames[0].columns if all(name in one.columns for one in frames)]
    # Lists with the same times share their rows.
    runs = [[*run] for _, run in groupby(frames, lambda frame: frame.select(shared).serialize())]
    frames = [run[0].hstack([c for one in run[1:] for c in one.drop(shared)]) for run in runs]
    return replace(sheet, frame=stack(frames, file.name), stated=replace(sheet.stated, units=units))
