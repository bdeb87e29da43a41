"""CSV and its relatives. The first rows give the layout, and polars reads the rest."""

import codecs
import csv
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fedsense.data.files.layout import SAMPLE_ROWS, Rows, find_layout
from fedsense.data.files.numbers import ABSENT, decimal_marks
from fedsense.data.files.sections import read_sections
from fedsense.data.files.separators import (
    are_wrapped,
    find_separator,
    split_line,
    split_lines,
    unused_separator,
)
from fedsense.data.files.sheets import LINE, Sheet
from fedsense.data.files.sizes import check_cells
from fedsense.data.files.uneven_rows import WIDTH, Dialect
from fedsense.data.files.unpacking import File
from fedsense.data.times.dates import plain_dates
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions

_SAMPLE_BYTES = 1 << 19
# One garbled line must not give every row a thousand columns.
_MOST_SURPLUS = 64
# Leading zeros and very long digits are codes or times, which a float would spoil.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class _Parsing:
    schema: Mapping[str, Any]
    blanks: tuple[str, ...] = ABSENT
    dates: tuple[pl.Expr, ...] = ()
    decimal_comma: bool = False

    def read(self, source: Path | bytes, separator: str, start: int) -> pl.DataFrame:
        scan = pl.scan_csv(
            source,
            has_header=False,
            schema=self.schema,
            separator=separator,
            skip_lines=start,
            null_values=list(self.blanks) or None,
            decimal_comma=self.decimal_comma,
            missing_columns="insert",
            glob=False,
        )
        return scan.with_columns(self.dates).collect(engine="streaming")


def read_delimited(file: File, options: ReadOptions, *, typed: bool) -> Sheet:
    """The file is UTF-8. With `typed`, plain numbers and dates are parsed on the way in."""
    try:
        return _read(file, options, typed)
    except csv.Error as error:
        raise BadInputError(f"{file.name} is not a table: {error}") from None


def _read(file: File, options: ReadOptions, typed: bool) -> Sheet:
    head = codecs.getincrementaldecoder("utf-8-sig")().decode(file.read(_SAMPLE_BYTES))
    lines = io.StringIO(head, newline="").readlines()
    whole = file.size <= _SAMPLE_BYTES
    if not whole and len(lines) < 3:
        raise BadInputError(f"{file.name} is not a table: its first lines never end")
    lines = lines[:SAMPLE_ROWS] if whole else lines[:-1][:SAMPLE_ROWS]
    if not options.separator and are_wrapped(lines):
        unwrapped = re.sub(rb'(?m)^(?:\xef\xbb\xbf)?"|"(?=\s*$)', b"", file.read())
        return _read(replace(file, source=unwrapped.replace(b'""', b'"')), options, typed)
    separator = find_separator(lines, options, file.name)
    rows = [split_line(line, separator) for line in lines]
    LIMITS.enforce("columns", max(map(len, rows), default=0), file.name)
    layout = find_layout(rows, options.header_row)
    sample = rows[layout.start :]
    if not layout.names:
        return Sheet(file.name, pl.DataFrame())
    names = [str(at) for at in range(max(len(layout.names), *map(len, sample), 0))]

    marks = decimal_marks(cell for row in sample for cell in row)
    # Semicolons are how spreadsheets with decimal commas save.
    marks = marks or frozenset(".," if separator == ";" else "")
    points = options.decimal == "." if options.decimal else "," not in marks
    attempts = [_Parsing(dict.fromkeys(names, pl.String))]
    # Rows wider than the header are judged by how their cells are written.
    typed &= len(names) == len(layout.names)
    if typed and (points or (marks == {","} and not _has_number_with_point(file, separator))):
        attempts = [*_typed(sample, names, points=points), *attempts]

    padded = separator == " " or any(f'{separator} "' in line for line in lines)
    has_old_ends = any(line.endswith("\r") for line in lines)
    check_cells(
        file.count(b"\r" if has_old_ends else b"\n"), len(names), file.stored_size, file.name
    )
    above = lines[: layout.start]
    # polars panics on a file that ends just after a quotation mark opens.
    is_odd = padded or has_old_ends or ('"' in head and file.count(b'"') % 2)
    grid = None if is_odd else _by_polars(file, attempts, separator, above)
    if grid is None:
        grid = _row_by_row(file, len(names), separator, layout.start)
    quotes = [line.startswith('"') for line in lines[layout.header or 0 :][:2]]
    sheet = read_sections(file.name, grid, layout, options, Dialect(separator, all(quotes)))
    notes = () if options.separator else unused_separator(layout, file.name)
    return replace(sheet, marks=marks, notes=(*notes, *sheet.notes))


def _by_polars(
    file: File, attempts: list[_Parsing], separator: str, above: list[str]
) -> pl.DataFrame | None:
    for parsing in attempts:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return _with_widths(
                parsing.read(file.source, separator, len(above)), file, separator, above
            )
    return None


def _with_widths(
    frame: pl.DataFrame, file: File, separator: str, above: list[str]
) -> pl.DataFrame | None:
    """polars fills a short row with nulls, so only its line tells how many cells it had."""
    if frame.width == 1 or not frame[:, -1].has_nulls():
        return frame
    quotes, marks = (file.count(c.encode()) - "".join(above).count(c) for c in ('"', separator))
    if not quotes and marks == frame.height * (frame.width - 1):
        return frame
    unquoted = pl.first().str.replace_all(r'"[^"]*"', "") if quotes else pl.first()
    count = unquoted.str.count_matches(separator, literal=True) + 1
    lines = pl.scan_lines(file.source, glob=False).slice(len(above))
    widths = lines.select(count.alias(WIDTH)).collect(engine="streaming")
    # Lines are not rows if a quoted cell holds a line end.
    return frame.hstack(widths) if widths.height == frame.height else None


def _typed(sample: Rows, names: list[str], *, points: bool) -> list[_Parsing]:
    """Ways to read a file that goes on as its sample began, the fastest first."""
    schema: dict[str, Any] = dict.fromkeys(names, pl.String)
    dates, blanks = [], set[str]()
    for column, name in enumerate(names):
        cells = {row[column] for row in sample if column < len(row)} - {""}
        blanks |= cells.intersection(ABSENT)
        if not (cells := cells.difference(ABSENT)):
            continue
        if all(_PLAIN_NUMBER.fullmatch(c if points else c.replace(",", ".")) for c in cells):
            # Unless its own cells prove the comma, a column's 1,360 is left to be asked about.
            if points or decimal_marks(cells) == {","}:
                schema[name] = pl.Float64
        elif (parser := plain_dates(pl.Series(sorted(cells)), pl.nth(column))) is not None:
            dates.append(parser)
    # Each word for a blank costs time to look for.
    return [
        _Parsing(schema, tuple(blanks), tuple(dates), not points),
        _Parsing(schema, decimal_comma=not points),
    ]


def _has_number_with_point(file: File, separator: str) -> bool:
    """Among decimal commas 1.234 is a thousand, but polars would still take it for one."""
    if not file.count(b"."):
        return False
    edge = rf"\x{{{ord(separator):x}}}"
    cell = rf'(^|{edge})[\s"+-]*\d*\.\d*([eE][-+]?\d+)?[\s"]*({edge}|$)'
    lines = pl.scan_lines(file.source, glob=False)
    try:
        return bool(
            lines.select(pl.first().str.contains(cell).any()).collect(engine="streaming").item()
        )
    except pl.exceptions.PolarsError:
        return True


def _row_by_row(file: File, width: int, separator: str, start: int) -> pl.DataFrame:
    """For what polars refuses: stray quotes, surplus cells, aligned columns, old line ends."""
    lines = io.TextIOWrapper(io.BytesIO(file.read()), "utf-8-sig", newline="")
    mended, line, widest = io.StringIO(), start + 1, width
    writer = csv.writer(mended, quoting=csv.QUOTE_ALL)
    reader = split_lines(islice(lines, start, None), separator)
    for row in reader:
        if any(cell.count("\n") > 1 and cell.count(separator) >= width for cell in row):
            raise BadInputError(f"{file.name}, line {line}: a quotation mark is never closed")
        cells = row[: width + _MOST_SURPLUS]
        if any(row[len(cells) :]):
            cells[-1] = "..."
        writer.writerow((line, len(row), *cells))
        line, widest = start + reader.line_num + 1, max(widest, len(cells))
    check_cells(reader.line_num, widest, file.stored_size, file.name)
    schema = {LINE: pl.UInt32, WIDTH: pl.UInt32, **{str(at): pl.String for at in range(widest)}}
    content = mended.getvalue().encode()
    return _Parsing(schema).read(content, ",", 0) if content else pl.DataFrame(schema=schema)
