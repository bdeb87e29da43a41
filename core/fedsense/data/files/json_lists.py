"""Lists of plain values in JSON, which are rows or columns, and have their names elsewhere."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fedsense.data.files.cells import is_time, is_value, names_a_time
from fedsense.data.files.layout import unique_names
from fedsense.data.files.metadata import Keys
from fedsense.data.files.sizes import check_cells
from fedsense.data.files.unpacking import File
from fedsense.data.names import key
from fedsense.errors import BadInputError

# The values under each path of keys, one for each record.
Columns = dict[Keys, list[Any]]

_LISTS_OF_NAMES = re.compile(r"(?i)(col(umn)?|field|header|key|label|name)s?(_?names)?")
# What pandas and charts call their list of times.
AXES = ("index", "labels", "x")


def series_by_name(keys: Keys, lists: list[list[Any]]) -> Columns:
    """Charts list their series, each with a name and its values, beside one list of times."""
    series: Columns = {}
    for entry in lists[0] if len(lists) == 1 else ():
        name = isinstance(entry, dict) and entry.get("name", entry.get("label"))
        values = entry.get("data", entry.get("values")) if name else None
        if not isinstance(values, list) or not are_plain(values) or (*keys, str(name)) in series:
            return {keys: lists}
        series[*keys, str(name)] = [values]
    return series or {keys: lists}


def holds_rows(lists: list[list[Any]]) -> bool:
    first = next(chain.from_iterable(lists), None)
    return isinstance(first, list) and bool(first) and are_plain(first)


def are_plain(values: list[Any]) -> bool:
    return not {dict, list} & set(map(type, values))


def rows_as_columns(lists: Columns, file: File) -> Columns:
    """A list of rows, such as pairs of a time and a value, becomes a list for each column."""
    found: Columns = {}
    for keys, tables in lists.items():
        columns = _columns_in(lists, keys, file) if holds_rows(tables) else []
        names = unique_names([name for name, _ in columns])
        own = {(*keys, name): values for name, (_, values) in zip(names, columns, strict=True)}
        found |= own or {keys: tables}
    return found


def _columns_in(lists: Columns, keys: Keys, file: File) -> list[tuple[str, list[Any]]]:
    tables = [[row for row in table if isinstance(row, list)] for table in lists[keys]]
    rows = [*chain.from_iterable(tables)]
    first = [*map(str, rows[0])]
    # If the first list holds only times, the lists are columns already.
    if len(tables) == 1 and len(first) > 2 and all(map(is_time, first)):
        names = _names_beside(lists, keys, len(rows)) or ["time"] + [""] * (len(rows) - 1)
        return [(name, [row]) for name, row in zip(names, rows, strict=True)]

    given = _names_beside(lists, keys, len(first))
    is_header = not given and all(isinstance(cell, str) and not is_value(cell) for cell in rows[0])
    names = first if is_header else given or _names_by_content(first)
    if uneven := next((at for at, row in enumerate(rows) if len(row) != len(names)), 0):
        if not is_header and not any(map(is_time, first)):
            return []
        raise BadInputError(
            f"{file.name}: entry {uneven + 1} of {'.'.join(keys) or 'the list'} has "
            f"{len(rows[uneven])} values, not {len(names)}"
        )
    check_cells(len(rows), len(names), file.stored_size, file.name)
    return [
        (name, [[row[at] for row in table[is_header:]] for table in tables])
        for at, name in enumerate(names)
    ]


def _names_beside(lists: Columns, rows: Keys, width: int) -> list[str] | None:
    for keys, values in lists.items():
        if keys and keys != rows and _LISTS_OF_NAMES.fullmatch(keys[-1]):
            names = [e.get("name", e.get("text")) if isinstance(e, dict) else e for e in values[0]]
            is_beside = keys[:-1] == rows[:-1] or len(values) == 1
            if is_beside and len(names) == width and all(isinstance(n, str) for n in names):
                if any(other not in (values[0], []) for other in values):
                    raise BadInputError(f"the lists under {'.'.join(rows)} differ in their columns")
                return [*map(str, names)]
    return None


def _names_by_content(row: list[str]) -> list[str]:
    time = next((at for at, cell in enumerate(row) if is_time(cell)), None)
    other = "value" if len(row) == 2 and time is not None else ""
    return ["time" if at == time else other for at in range(len(row))]


def group_lists(lists: Columns) -> Iterator[tuple[Keys, Columns]]:
    """Lists of plain values are the columns of one table, if they are equally long."""
    tables: dict[tuple[int, ...], dict[Keys, Columns]] = {}
    for keys, values in lists.items():
        entries = [*chain.from_iterable(values)]
        if not keys or not are_plain(entries):
            yield keys, {(): values}
        elif (entries and not _LISTS_OF_NAMES.fullmatch(keys[-1])) or is_value(first_cell(entries)):
            tables.setdefault(tuple(map(len, values)), {}).setdefault(keys[:-1], {})[keys] = values
    for owners in tables.values():
        timed = [own for own in owners.values() if any(map(_holds_times, own.items()))]
        # With only one list of times, it serves the lists in other objects too.
        merged = [{keys: values for own in owners.values() for keys, values in own.items()}]
        for group in merged if len(timed) == 1 else owners.values():
            yield _named_plainly(group)


def _holds_times(column: tuple[Keys, list[Any]]) -> bool:
    return is_time_column(column[0][-1], first_cell([*chain.from_iterable(column[1])]))


def _named_plainly(group: Columns) -> tuple[Keys, Columns]:
    """The keys that all columns share name the table, and the last key names a column."""
    shared = 0
    while all(len(keys) > shared + 1 for keys in group) and len({k[shared] for k in group}) == 1:
        shared += 1
    is_generic = any(key(keys[-1]) in ("data", "values") for keys in group)
    last_will_do = len({keys[-1] for keys in group}) == len(group) and not is_generic
    start = -1 if last_will_do else shared
    return next(iter(group))[:shared], {keys[start:]: values for keys, values in group.items()}


def first_cell(values: list[Any]) -> str:
    return str(next((value for value in values if value is not None), ""))


def is_time_column(name: str, cell: str) -> bool:
    """A large number is a time only if its name says so."""
    if not is_value(cell):
        return False
    is_number = cell.replace(".", "").isdigit()
    return names_a_time(name) or (is_time(cell) and (not is_number or name in AXES))
