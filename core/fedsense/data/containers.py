"""The sheets in a file of any supported kind, which is told by its content."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePath

import fastexcel
import polars as pl

from fedsense.data.delimited import read_delimited
from fedsense.data.files import ZIP, File, table_files
from fedsense.data.layout import SAMPLE_ROWS, find_layout, unique_names
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.sheets import Sheet
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ENCODINGS = ("cp1252", "utf-16", "cp1250", "cp1251", "gb18030", "shift_jis", "euc_kr")

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def read_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    files = list(table_files(path))
    if not files:
        raise BadInputError(f"{path} holds no CSV, TSV, Excel, Parquet or JSON Lines file")
    picked = [file for file in files if _is_picked(file.name, options)]
    sheets = [sheet for file in picked or files for sheet in _sheets(file, options, len(files))]
    if picked and options.sheet:
        return sheets
    if chosen := [sheet for sheet in sheets if _is_picked(sheet.name, options)]:
        return chosen
    if not sheets:
        raise BadInputError(f"{path} has no rows of readings")
    question = f"{path} has no sheet or file {options.sheet!r}"
    raise AmbiguousInputError(question, "sheet", [sheet.name for sheet in sheets])


def _is_picked(name: str, options: ReadOptions) -> bool:
    pattern, path = (options.sheet or "*").lower(), PurePath(name.lower())
    return any(
        form == pattern or fnmatch(form, pattern) for form in (str(path), path.name, path.stem)
    )


def _sheets(file: File, options: ReadOptions, files: int) -> Iterator[Sheet]:
    start = file.read(4096).removeprefix(_BYTE_ORDER_MARK).lstrip()
    try:
        if start.startswith((ZIP, _OLD_EXCEL)):
            for sheet in _workbook(file, options):
                yield replace(sheet, name=f"{file.name}/{sheet.name}") if files > 1 else sheet
        elif start.startswith(b"PAR1"):
            yield Sheet(file.name, _flat(_parquet(file)))
        elif re.search(rb'\A\[\s*\{\s*"|^\{\s*"', start, re.MULTILINE):
            is_growing = options.growing and not start.startswith(b"[")
            if (file := file.whole_lines() if is_growing else file).size:
                yield Sheet(file.name, _flat(_json(file)))
        elif re.match(rb"(?i)<(\?xml|!doctype|html)|%PDF", start):
            raise BadInputError(f"{file.name} is a web page, XML or PDF: export it as CSV or Excel")
        elif start and (file := _as_text(file, options)).size:
            yield read_delimited(file, options, typed=files == 1)
    except UnicodeError:
        question = f"{file.name} is not a workbook, Parquet, or text in {options.encoding}"
        raise AmbiguousInputError(question, "encoding", _ENCODINGS) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, fastexcel.FastExcelError) as e:
        reason = str(e).partition("\n")[0][:200]
        raise BadInputError(f"cannot read {file.name}: {reason}") from None


def _as_text(file: File, options: ReadOptions) -> File:
    if options.encoding != "utf-8":
        decoder = codecs.getincrementaldecoder(options.encoding)()
        file = File(file.name, decoder.decode(file.read(), not options.growing).encode())
    return file.whole_lines() if options.growing else file


def _workbook(file: File, options: ReadOptions) -> Iterator[Sheet]:
    book = fastexcel.read_excel(file.read())
    for name in book.sheet_names:
        top = book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string"
        )
        if not top.height or not top.width:
            continue
        rows = [[(cell or "").strip() for cell in row] for row in top.to_polars().rows()]
        layout = find_layout(rows, options.header_row)
        if layout.start < len(rows):
            body = book.load_sheet(
                name, header_row=None, skip_rows=layout.start, schema_sample_rows=None
            ).to_polars()
            body.columns = layout.names
            yield Sheet(name, body, layout.start + 1)


def _parquet(file: File) -> pl.DataFrame:
    scan = pl.scan_parquet(file.source, glob=False, hive_partitioning=False)
    cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
    LIMITS.enforce("data_bytes", 4 * cells, f"{file.name}, unpacked,")
    return scan.collect()


def _json(file: File) -> pl.DataFrame:
    content = file.read().removeprefix(_BYTE_ORDER_MARK).strip()
    if b"NaN" in content or b"Infinity" in content:  # as Python writes them
        content = re.sub(rb'("\s*:\s*)(NaN|-?Infinity)\b', rb"\1null", content)
    read = pl.read_json if content.startswith(b"[") else pl.read_ndjson
    try:
        return read(io.BytesIO(content), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        problem = (
            f"{file.name} is not JSON Lines, with one whole object on each line, or a JSON list"
        )
        raise BadInputError(f"{problem}: {str(error)[:100]}") from None


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested fields become columns such as "values.x". Lists are no readings."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    frame.columns = unique_names(frame.columns)
    return frame.select(
        column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
        for column in frame
        if not column.dtype.is_nested() and column.dtype != pl.Binary
    )
