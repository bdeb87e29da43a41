"""CSV and its relatives. The first rows give the layout, and polars reads the rest."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fedsense.data.files import File
from fedsense.data.layout import SAMPLE_ROWS, Rows, body_of, find_layout, is_value, usual_width
from fedsense.data.numbers import ABSENT, decimal_marks
from fedsense.data.questions import AmbiguousInputError, unreadable
from fedsense.data.sheets import Sheet
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_SAMPLE_BYTES = 1 << 19
_SEPARATORS = "\t;|, "
_ENCODINGS = ("cp1252", "utf-16", "cp1250", "cp1251", "gb18030", "shift_jis", "euc_kr")
# Leading zeros and very long digits are codes or times, which a float would spoil.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?")


def read_delimited(file: File, options: ReadOptions, *, typed: bool) -> Sheet:
    """With `typed`, columns of plain numbers are parsed on the way in, which is faster."""
    try:
        if options.encoding != "utf-8":
            file = File(file.name, file.read().decode(options.encoding).encode())
        return _read(file, options, typed)
    except UnicodeError:
        question = f"{file.name} is not a workbook, Parquet, or text in {options.encoding}"
        raise AmbiguousInputError(question, "encoding", _ENCODINGS) from None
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
    hint = marks.pop() if len(marks) == 1 else None
    points = options.decimal == "." or (
        not options.decimal and (hint == "." or (not hint and not marks and separator != ";"))
    )
    as_text: dict[str, Any] = dict.fromkeys(layout.names, pl.String)
    schemas = [as_text]
    if typed and points:
        schemas.insert(0, as_text | dict.fromkeys(_plain(sample, layout.names), pl.Float64))

    padded = separator == " " or any(f'{separator} "' in line for line in lines)
    if not padded and not any(line.endswith("\r") for line in lines):
        for schema in schemas:
            try:
                frame = _by_polars(file.source, schema, separator, layout.start)
                return Sheet(file.name, frame, layout.start + 1, "." if points else hint)
            except pl.exceptions.PolarsError:
                continue
    frame = _row_by_row(file, layout.names, separator, layout.start, options)
    return Sheet(file.name, frame, layout.start + 1, "." if points else hint)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line], separator), [])]


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The first that cuts the readings and some row of names into equally many cells."""
    if lines and (declared := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
        return declared[1]
    fits: dict[str, tuple[bool, bool]] = {}
    for separator in _SEPARATORS:
        rows = [_cells(line, separator) for line in lines]
        body = body_of(rows)
        width = usual_width(body)
        if width > 1 and 2 * sum(len(row) > 1 for row in body) >= len(body):
            worded = [row for row in rows if any(cell and not is_value(cell) for cell in row)]
            named = not worded or any(len(row) >= width - 1 and len(row) > 1 for row in worded)
            fits[separator] = (named, separator != " ")
    best = max(fits, key=fits.__getitem__, default=None)
    # One column, whose commas are decimal marks.
    return best if best and fits[best][0] else "\t"


def _plain(sample: Rows, names: list[str]) -> list[str]:
    return [
        name
        for column, name in enumerate(names)
        if (cells := {row[column] for row in sample if column < len(row)} - set(ABSENT))
        and all(map(_PLAIN_NUMBER.fullmatch, cells))
    ]


def _by_polars(
    source: Path | bytes, schema: Mapping[str, Any], separator: str, start: int
) -> pl.DataFrame:
    return pl.read_csv(
        source,
        has_header=False,
        schema=schema,
        separator=separator,
        skip_lines=start,
        null_values=list(ABSENT),
        glob=False,
    )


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
    return _by_polars(content, schema, ",", 0) if content else pl.DataFrame(schema=schema)
