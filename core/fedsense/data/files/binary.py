"""Workbooks and Parquet, whose size is checked before they are read."""

import logging
from collections.abc import Iterator

import fastexcel
import polars as pl

from fedsense.data.files.layout import SAMPLE_ROWS, find_layout, unique_names
from fedsense.data.files.sections import read_sections
from fedsense.data.files.sheets import Sheet
from fedsense.data.files.sizes import check_cells, check_size
from fedsense.data.files.unpacking import ZIP, File
from fedsense.data.files.workbook_extents import check_extents
from fedsense.data.questions import quoted
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_OLD_EXCEL, _PARQUET = b"\xd0\xcf\x11\xe0", b"PAR1"

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def is_binary(file: File) -> bool:
    return file.read(4) in (ZIP, _OLD_EXCEL, _PARQUET)


def is_workbook(file: File) -> bool:
    return file.read(4) in (ZIP, _OLD_EXCEL)


def read_binary(file: File, options: ReadOptions) -> list[Sheet]:
    """A bad file can end the process, so call this through `read_isolated`."""
    try:
        return [*_workbook(file, options)] if is_workbook(file) else [_parquet(file)]
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise BadInputError(f"cannot read {file.name}: {reason}") from None


def _workbook(file: File, options: ReadOptions) -> Iterator[Sheet]:
    if file.read(4) == ZIP:
        check_extents(file)
    book = fastexcel.read_excel(file.read())
    for name in book.sheet_names:
        top = book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string"
        )
        if not top.height or not top.width:
            continue
        check_cells(top.total_height, top.width, file.stored_size, file.name)
        rows = [[(cell or "").strip() for cell in row] for row in top.to_polars().rows()]
        del top  # It holds the whole sheet.
        layout = find_layout(rows, options.header_row)
        if layout.start < len(rows):
            body = book.load_sheet(
                name, header_row=None, skip_rows=layout.start, schema_sample_rows=None
            ).to_polars()
            _check_values(body, file)
            yield read_sections(name, body, layout, options)


def _parquet(file: File) -> Sheet:
    scan = pl.scan_parquet(file.source, glob=False, hive_partitioning=False)
    # Nested fields become columns such as "values.x". Lists are no readings.
    while nested := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
        scan = scan.unnest(nested, separator=".")
    kinds = scan.collect_schema().dtypes()
    kept = [at for at, kind in enumerate(kinds) if not kind.is_nested() and kind != pl.Binary]
    check_cells(scan.select(pl.len()).collect().item(), len(kinds), file.stored_size, file.name)
    frame = scan.select(pl.nth(kept)).collect()
    frame.columns = unique_names(frame.columns)
    frame = frame.select(
        column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
        for column in frame
    )
    _check_values(frame, file)
    return Sheet(file.name, frame)


def _check_values(frame: pl.DataFrame, file: File) -> None:
    # A file can store a long text once for all rows, and later steps would copy it for each.
    text = frame.select(pl.col(pl.String))
    check_size(int(text.estimated_size()) // 4, file.stored_size, file.name)
    for column in frame.select(pl.selectors.temporal()):
        try:
            column.min(), column.max()
        except (ArithmeticError, ValueError, pl.exceptions.PanicException):
            problem = f"{file.name}: {quoted(column.name)} holds a time outside the calendar"
            raise BadInputError(problem) from None
