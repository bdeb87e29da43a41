"""CSV and its relatives. The first rows give the layout, and polars reads the rest."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fedsense.data.dates import plain_dates
from fedsense.data.files import File
from fedsense.data.layout import SAMPLE_ROWS, Rows, body_of, find_layout, is_value, usual_width
from fedsense.data.numbers import ABSENT, decimal_marks
from fedsense.data.questions import unreadable
from fedsense.data.sheets import Sheet
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_SAMPLE_BYTES = 1 << 19
_SEPARATORS = "\t;|, "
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
    separator = _separator(lines)
    rows = [_cells(line, separator) for line in lines]
    layout = find_layout(rows, options.header_row)
    sample = rows[layout.start :]

    marks = decimal_marks(cell for row in sample for cell in row)
    # Semicolons are how spreadsheets with decimal commas save.
    marks = marks or frozenset(".," if separator == ";" else "")
    points = options.decimal == "." if options.decimal else "," not in marks
    attempts = [_Parsing(dict.fromkeys(layout.names, pl.String))]
    if typed and (points or (marks == {","} and not _has_number_with_point(file, separator))):
        attempts = [*_typed(sample, layout.names, points=points), *attempts]

    padded = separator == " " or any(f'{separator} "' in line for line in lines)
    if not padded and not any(line.endswith("\r") for line in lines):
        for parsing in attempts:
            try:
                frame = parsing.read(file.source, separator, layout.start)
                return Sheet(file.name, frame, layout.start + 1, marks)
            except pl.exceptions.PolarsError:
                continue
    frame = _row_by_row(file, layout.names, separator, layout.start, options)
    return Sheet(file.name, frame, layout.start + 1, marks)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line], separator), [])]


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The one that cuts the readings into whole values, and a row of names into as many."""
    if lines and (declared := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
        return declared[1]
    text = "".join(lines)
    fits: dict[str, tuple[bool, bool, int]] = {}
    for separator in _SEPARATORS:
        rows = [_cells(line, separator) for line in lines] if separator in text else []
        body = body_of(rows)
        width = usual_width(body)
        if width > 1 and 2 * sum(len(row) > 1 for row in body) >= len(body):
            worded = [row for row in rows if any(cell and not is_value(cell) for cell in row)]
            named = not worded or any(len(row) >= width - 1 and len(row) > 1 for row in worded)
            fits[separator] = (named, separator != " ", sum(map(_is_whole_value, body[0])))
    best = max(fits, key=fits.__getitem__, default=None)
    # One column, whose commas are decimal marks.
    return best if best and fits[best][0] else "\t"


def _is_whole_value(cell: str) -> bool:
    return is_value(cell) and not re.search('[\t;|"]', cell)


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
    edge = rf"\x{{{ord(separator):x}}}"
    cell = rf'(^|{edge})[\s"+-]*\d*\.\d*([eE][-+]?\d+)?[\s"]*({edge}|$)'
    lines = pl.scan_lines(file.source, glob=False)
    try:
        return bool(
            lines.select(pl.first().str.contains(cell).any()).collect(engine="streaming").item()
        )
    except pl.exceptions.PolarsError:
        return True


def _row_by_row(
    file: File, names: list[str], separator: str, start: int, options: ReadOptions
) -> pl.DataFrame:
    """For what polars refuses: stray quotes, uneven rows, aligned columns, old line ends."""
    lines = io.TextIOWrapper(io.BytesIO(file.read()), "utf-8-sig", newline="")
    mended, width = io.StringIO(), len(names)
    writer = csv.writer(mended, quoting=csv.QUOTE_ALL)
    for line, row in enumerate(_reader(islice(lines, start, None), separator), start + 1):
        runaway = any(cell.count("\n") > 1 and cell.count(separator) >= width for cell in row)
        if runaway:
            raise BadInputError(f"{file.name}, line {line}: a quotation mark is never closed")
        if any(cell.strip() for cell in row[width:]):
            if options.unreadable == "refuse":
                raise unreadable(f"{file.name}, line {line} has {len(row)} cells, not {width}")
            row = []
        writer.writerow((row + [""] * width)[:width])
    schema = dict.fromkeys(names, pl.String)
    content = mended.getvalue().encode()
    return _Parsing(schema).read(content, ",", 0) if content else pl.DataFrame(schema=schema)
