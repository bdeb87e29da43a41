"""A person's table: its columns by name, as numbers, text or times."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePath

import polars as pl

from fedsense.data.files.containers import read_sheets
from fedsense.data.files.numbers import (
    ABSENT,
    Numbers,
    is_placeholder,
    missing_codes,
    parse_numbers,
)
from fedsense.data.files.shapes import UNIT_NAMES, VALUE, guess_long_form, unfold_days
from fedsense.data.files.sheets import LINE, PART, Sheet, join
from fedsense.data.names import key, matches, trace_code, unit_in_name, unit_in_preamble
from fedsense.data.questions import AmbiguousInputError, quoted, unreadable
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_MOST_QUANTITIES = 500


@dataclass(frozen=True)
class Column:
    """Cells under `header`. In long form, only those in the rows where `by` has one of `values`."""

    name: str
    header: str
    by: str | None = None
    values: tuple[str, ...] = ()


class Table:
    """`notes` tells, in plain words, whatever was assumed or left out."""

    def __init__(self, path: Path, options: ReadOptions, sheets: list[Sheet] | None = None) -> None:
        self.name, self.options = str(path), options
        self.notes: list[str] = []
        # What anyone who is asked about its repeated times should know.
        self.clock_remark = ""
        sheet = join(sheets or read_sheets(path, options), self.notes)
        self._marks, self.stated = sheet.marks, sheet.stated
        self._other_sheets = [
            f"Left out {name}, whose columns differ (the option sheet picks it)"
            for name in sheet.left_out
        ]
        self.notes += self._other_sheets
        unfolded = unfold_days(sheet.frame)
        self.is_unfolded = sheet.is_unfolded or unfolded is not None
        self.frame = sheet.frame if unfolded is None else unfolded
        self.headers = [name for name in self.frame.columns if name not in (LINE, PART)]
        if self.frame.is_empty():
            raise BadInputError(f"{path} has no rows of readings")
        for name, value in options.where.items():
            self._keep(name, value)

    @cached_property
    def long_form(self) -> tuple[str, ...]:
        if given := self.options.long_form:
            if len(given) != 2:
                raise BadInputError("long_form takes two columns: what is measured, and its value")
            return tuple(self.header(name, "long_form") for name in given)
        guessed = guess_long_form(self.headers)
        return guessed if guessed and self.frame.schema[guessed[0]] == pl.String else ()

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those with a header, then one for each quantity in long form or each kind of file."""
        found = [Column(name, name) for name in self.headers]
        if self.long_form:
            by, header = self.long_form
            values = self.frame[by].cast(pl.String).drop_nulls().unique(maintain_order=True)
            if len(values) <= _MOST_QUANTITIES or self.options.long_form:
                found += [Column(value.strip(), header, by, (value,)) for value in values]
        kinds: dict[str, list[str]] = {}
        for part in self.parts:
            kind = re.sub(r"[\W\d_]+", "", PurePath(part).name.partition(".")[0])
            kinds.setdefault(kind, []).append(part)
        for kind, parts in kinds.items() if 1 < len(kinds) <= 30 else ():
            found += [Column(f"{kind}.{name}", name, PART, (*parts,)) for name in self.headers]
        columns: dict[str, Column] = {}
        for column in found:
            columns.setdefault(column.name, column)
        return columns

    @cached_property
    def parts(self) -> list[str]:
        """The files or sheets that the rows came from."""
        ends = self.frame[PART].gather([0, -1]).unique()
        return (ends if len(ends) == 1 else self.frame[PART].unique().sort()).to_list()

    def header(self, name: str, option: str) -> str:
        return self._one(name, self.headers, option)

    def lookup(self, wanted: str) -> Column:
        """The column for one of the task's names."""
        name = self.options.columns.get(wanted, wanted)
        return self.columns[self._one(name, list(self.columns), f"columns.{wanted}")]

    def has(self, wanted: str) -> bool:
        return wanted in self.options.columns or bool(matches(wanted, list(self.columns)))

    def own_rows(self, column: Column) -> pl.Series | None:
        if column.by is None:
            return None
        return self.frame[column.by].cast(pl.String).is_in(column.values).fill_null(False)

    def cells(self, column: Column) -> pl.Series:
        cells, own = self.frame[column.header], self.own_rows(column)
        return cells if own is None else cells.zip_with(own, cells.clear(1))

    def numbers(self, column: Column) -> Numbers:
        """With missing-value codes as nulls, and the unit, wherever it was written."""
        given = [str(code) for code in self.options.missing or ()]
        subject = f"{self.name}, column {quoted(column.name)}"
        found = parse_numbers(self.cells(column), self.options.decimal, self._marks, given, subject)
        values = found.values
        trace = trace_code(column.name, self.stated.preamble)
        if trace is not None and (is_trace := values == trace).any():
            values = values.set(is_trace.fill_null(False), 0)
            self.notes.append(f"Took {trace:g} in {column.name} for 0: its legend calls it a trace")
        if self.options.missing is None:
            codes = missing_codes(values)
            self.notes += [f"Took {code:g} in {column.name} for a missing value" for code in codes]
        else:
            written = pl.Series(given, dtype=pl.String).str.replace(",", ".")
            codes = written.cast(pl.Float64, strict=False).drop_nulls().to_list()
        if codes:
            values = values.set(values.is_in(pl.Series(codes).cast(values.dtype).implode()), None)
        return replace(found, values=values, unit=found.unit or self._unit(column))

    def text(self, column: Column, spellings: tuple[str, ...] = ()) -> pl.Series:
        """An Enum with sorted values. "1" and "1.0" are one value, as are "Walk" and "walk ".

        A value is spelled as in `spellings`, or else as in most rows.
        """
        cells = self.cells(column).rename("cell")
        counts = cells.drop_nulls().value_counts().sort("count", "cell", descending=[True, False])
        clean = counts["cell"].cast(pl.String).str.normalize("NFKC").str.strip_chars()
        clean = clean.str.replace(r"^(-?\d+)[.,]0+$", "${1}")
        blanks = {
            *ABSENT,
            *(f"{c:g}" if isinstance(c, float) else c for c in self.options.missing or ()),
        }
        spelled = {value.casefold(): value for value in spellings}
        values = [None if v in blanks else spelled.setdefault(v.casefold(), v) for v in clean]
        kind = pl.Enum(sorted({value for value in values if value is not None}))
        if counts.is_empty():
            return pl.repeat(None, len(cells), dtype=kind, eager=True)
        return cells.replace_strict(counts["cell"], pl.Series(values, dtype=kind), default=None)

    def refuse_or_skip(self, cells: pl.Series, rows: pl.Series, expected: str) -> None:
        if not len(rows):
            return
        problem = self.describe(cells, rows, expected)
        if self.options.unreadable == "refuse":
            # Where most of a column is unreadable, leaving it out is no answer.
            is_most = 2 * len(rows) > cells.count() + 1 and not is_placeholder(cells, rows)
            raise BadInputError(problem) if is_most else unreadable(problem)
        self.notes.append(f"{problem}: left out")

    def describe(self, cells: pl.Series, rows: pl.Series, expected: str) -> str:
        row = rows[0]
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        return (
            f"{self.frame[PART][row]}, line {self.frame[LINE][row]}: {quoted(cells[row])} in "
            f"{quoted(cells.name)} is not {expected}{others}"
        )

    def _one(self, name: str, names: list[str], option: str) -> str:
        found = matches(name, names)
        if len(found) == 1:
            return found[0]
        if found:
            raise AmbiguousInputError(f"{self.name} has several {quoted(name)}", option, found)
        nearest = sorted(names, key=lambda own: -SequenceMatcher(None, key(name), key(own)).ratio())
        left_out = "".join(f". {note}" for note in self._other_sheets[:3])
        question = (
            f"{self.name} has no column {quoted(name)}{left_out}. If another is meant, name it"
        )
        raise AmbiguousInputError(question, option, nearest)

    def _keep(self, name: str, value: str) -> None:
        if value == "*":
            return
        header = self.header(name, "where")
        text = self.text(Column(header, header), (value,))
        cells = text.cast(pl.String)
        is_start = value.endswith("*") and value not in cells
        kept = self.frame.filter(cells.str.starts_with(value[:-1]) if is_start else cells == value)
        if kept.is_empty():
            question = f"{self.name} has no row whose {header} is {quoted(value)}"
            raise AmbiguousInputError(question, f"where.{name}", text.drop_nulls().unique().sort())
        self.frame = kept

    def _unit(self, column: Column) -> str | None:
        """From the name, or from a column of units beside the only column of values."""
        written = unit_in_name(column.name, self.columns) or unit_in_name(
            column.header, self.headers
        )
        written = written or unit_in_preamble(column.name, self.stated.preamble)
        written = self.stated.units.get(column.header, written)
        beside = [n for n in self.headers if key(n.removeprefix("attributes.")) in UNIT_NAMES]
        if column.header in self.long_form[1:]:  # JSON may describe each series at length
            beside += [n for n in self.headers if key(n.rpartition(".")[2]) in UNIT_NAMES]
        if written or not beside:
            return written
        at = self.headers.index(beside[0])
        if column.header not in (*self.long_form[1:], VALUE, *self.headers[max(at - 1, 0) : at]):
            return None
        units = self.cells(replace(column, header=beside[0])).drop_nulls().unique().sort()
        if len(units) > 1 and (column.by or column.header not in self.long_form):
            question = f"{self.name}: {quoted(column.name)} comes in several units"
            raise AmbiguousInputError(question, f"where.{beside[0]}", units.cast(pl.String))
        return str(units[0]) if len(units) == 1 else None
