"""The tables inside a JSON document: lists of records, lists of rows, and lists as columns.

The document is taken apart one level at a time, and all records of a level together.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from fedsense.data.files.cells import has_date, is_time, is_value
from fedsense.data.files.json_lists import (
    Columns,
    first_cell,
    group_lists,
    holds_rows,
    is_time_column,
    rows_as_columns,
    series_by_name,
)
from fedsense.data.files.layout import unique_names
from fedsense.data.files.metadata import Facts, Keys
from fedsense.data.files.shapes import UNIT_NAMES
from fedsense.data.files.sizes import check_cells
from fedsense.data.files.unpacking import File
from fedsense.data.names import key
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

# An object with this many entries of one shape is a list whose records have names.
_MANY_ENTRIES = 20
_MOST_LISTS = 2000


@dataclass(eq=False)
class Found:
    path: Keys
    columns: Columns
    rows: int
    parent: "Found | None" = None
    # How many of these rows each of the parent's holds.
    counts: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ".".join(self.path) or (self.headers[0] if self.parent and self.columns else "list")

    @cached_property
    def headers(self) -> list[str]:
        return [".".join(keys) or "value" for keys in self.columns]

    @cached_property
    def time(self) -> str | None:
        timed = (name for name, cell in self._samples.items() if is_time_column(name, cell))
        return next(timed, None)

    @cached_property
    def measured(self) -> list[str]:
        return [
            n for n, cell in self._samples.items() if is_value(cell) and not is_time_column(n, cell)
        ]

    @property
    def numbers(self) -> int:
        return len(self.measured)

    @property
    def ancestors(self) -> list["Found"]:
        return [self.parent, *self.parent.ancestors] if self.parent else []

    def frame(self) -> pl.DataFrame:
        """With whatever tells apart the records that hold these rows, such as a meter or a day."""
        columns = [*map(_series, self.headers, self.columns.values())]
        time = self._samples.get(self.time or "", "")
        # A time of day, or the number of an hour, needs the date of the record that holds it.
        is_dated = any(map(has_date, self._samples.values())) or re.match(r"\d{8}", time)
        owner, rows = self, np.arange(self.rows)
        while parent := owner.parent:
            rows = np.repeat(np.arange(parent.rows), owner.counts)[rows]
            for name, values in zip(parent.headers, parent.columns.values(), strict=True):
                is_a_time = is_time_column(name, parent._samples[name])
                if (is_a_time and not is_dated) or (not is_a_time and len(set(values)) > 1):
                    # A day's total is not the reading of each of its hours.
                    clashes = name in parent.measured or any(name == c.name for c in columns)
                    label = f"{parent.name}.{name}" if clashes else name
                    columns.append(_series(label, values).cast(pl.String).gather(rows))
            owner = parent
        names = unique_names([column.name for column in columns])
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def facts(self) -> Facts:
        """Text and numbers that are the same for all rows, by their whole path."""
        return {
            (*table.path, *keys): str(distinct.pop())
            for table in (*reversed(self.ancestors), self)
            for keys, values in table.columns.items()
            # A column of units is read with its rows, since the next file's may vary.
            if not (table is self and key("".join(keys)) in UNIT_NAMES)
            and len(distinct := set(values[:100]) - {None}) == 1
            and set(values) <= {*distinct, None}
        }

    @cached_property
    def _samples(self) -> dict[str, str]:
        return dict(zip(self.headers, map(first_cell, self.columns.values()), strict=True))


def find_tables(records: list[Any], file: File) -> list[Found]:
    tables: list[Found] = []
    for table in _tables((), {(): records}, None, [], file):
        tables.append(table)
        if len(tables) > _MOST_LISTS:
            raise BadInputError(f"{file.name} is not a table: it has over {_MOST_LISTS:,} lists")
    return [table for table in tables if table.columns and table.rows]


def _tables(
    path: Keys, columns: Columns, parent: Found | None, counts: list[int], file: File
) -> Iterator[Found]:
    rows = len(next(iter(columns.values())))
    if parent is None and holds_rows([columns[()]]):
        columns = {(): [columns[()]]}
        rows = 1
    plain, lists = _flatten(columns, rows, file)
    table = Found(path, plain, rows, parent, counts)
    LIMITS.enforce("document_depth", len(table.ancestors), file.name)
    yield table
    for keys, group in group_lists(rows_as_columns(lists, file)):
        counts = [*map(len, next(iter(group.values())))]
        entries = {name: [*chain.from_iterable(values)] for name, values in group.items()}
        yield from _tables((*path, *keys), entries, table, counts, file)


def _flatten(columns: Columns, rows: int, file: File) -> tuple[Columns, Columns]:
    """Columns of plain values, and columns of lists. An object's fields are columns too."""
    plain: Columns = {}
    lists: Columns = {}
    pending = [*columns.items()][::-1]
    while pending:
        keys, values = pending.pop()
        LIMITS.enforce("document_depth", len(keys), file.name)
        kinds = set(map(type, values))
        if not kinds & {dict, list}:
            plain[keys] = values
            continue
        if kinds - {dict, list, NoneType}:
            plain[keys] = [None if isinstance(value, dict | list) else value for value in values]
        if list in kinds:
            lists |= series_by_name(keys, [v if isinstance(v, list) else [] for v in values])
        if dict in kinds:
            objects = values if kinds == {dict} else [v if type(v) is dict else {} for v in values]
            names = dict.fromkeys(chain.from_iterable(objects))
            # pandas numbers the entries of each column.
            if rows == 1 and names and all(name == str(at) for at, name in enumerate(names)):
                lists[keys] = [[*objects[0].values()]]
                continue
            if label := _label_of_keys([*names], objects):
                lists[keys] = [[_entry(label, *item) for item in one.items()] for one in objects]
                continue
            width = len(plain) + len(lists) + len(pending) + len(names)
            check_cells(rows, width, file.stored_size, file.name)
            pending += [((*keys, name), [o.get(name) for o in objects]) for name in reversed(names)]
    return plain, lists


def _label_of_keys(names: list[str], objects: list[dict[str, Any]]) -> str | None:
    """The name for an object's keys, if they are data such as times, and not names of fields."""
    if names and all(is_time(name) or re.fullmatch(r"(19|20)\d{6,12}", name) for name in names):
        return "time"
    if len(objects) > 1 or len(names) < _MANY_ENTRIES:
        return None
    shapes = {frozenset(v) if isinstance(v, dict) else None for v in objects[0].values()}
    is_listed = (len(shapes) == 1 and None not in shapes) or all(map(str.isdigit, names))
    return "entry" if is_listed else None


def _entry(label: str, name: str, value: Any) -> dict[str, Any]:
    return {label: name, **value} if isinstance(value, dict) else {label: name, "value": value}


def _series(name: str, values: list[Any]) -> pl.Series:
    return pl.Series(name, values, strict=False)
