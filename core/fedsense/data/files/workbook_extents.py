"""How far the cells of a workbook reach. Its reader takes memory for every cell up to the last.

The size that a sheet declares may be absent or wrong, so the filled cells decide. The binary
formats, xls and xlsb, are held to the same memory by `isolation`.
"""

import io
import re
import zipfile
from collections.abc import Iterator

import polars as pl

from fedsense.data.files.sizes import memory_allowed, past_memory
from fedsense.data.files.unpacking import File

_BYTES_PER_CELL = 32
_FILLED_EXCEL_CELL = r"<(?:\w+:)?c\s[^>]*[^/>]><(?:\w+:)?(?:v|is|f)\b"
_OPEN_DOCUMENT_TAG = r"<table:(?:table|table-row|(?:covered-)?table-cell)(?:[\s/][^>]*)?>"


def check_extents(file: File) -> None:
    allowed = memory_allowed(file.stored_size)
    for rows, columns in _extents(file):
        if rows * columns * _BYTES_PER_CELL > allowed:
            subject = f"{file.name}, whose cells reach {_letters(columns)}{rows},"
            raise past_memory(subject, allowed)


def _extents(file: File) -> Iterator[tuple[int, int]]:
    with zipfile.ZipFile(io.BytesIO(file.read())) as archive:
        for name in archive.namelist():
            if name == "content.xml":
                yield from _open_document(archive.read(name))
            elif re.fullmatch(r"(?i)xl/worksheets/[^/]*\.xml", name):
                yield _excel(archive.read(name))


def _tags(xml: bytes, pattern: str) -> pl.Series:
    return pl.Series("tag", [xml.decode(errors="replace")]).str.extract_all(pattern)[0]  # type: ignore[no-any-return]


def _excel(xml: bytes) -> tuple[int, int]:
    cells = _tags(xml, _FILLED_EXCEL_CELL)
    rows = cells.str.extract(r"""\sr=["'][A-Z]+(\d{1,10})""").cast(pl.Int64).drop_nulls()
    columns = cells.str.extract(r"""\sr=["']([A-Z]{1,7})""").drop_nulls().unique()
    return max(rows.top_k(1), default=0), max(map(_column_number, columns), default=0)


def _open_document(xml: bytes) -> list[tuple[int, int]]:
    """A row or a cell may stand for many. Spreadsheets repeat empty ones to the sheet's edge."""
    tag, repeats = pl.col("tag"), pl.col("repeats")
    is_row, is_cell = tag.str.starts_with("<table:table-row"), tag.str.contains(r"^\S*-cell")
    count = tag.str.extract(r"""number-(?:rows|columns)-repeated=["'](\d{1,10})""")
    return (
        _tags(xml, _OPEN_DOCUMENT_TAG)
        .to_frame("tag")
        .with_columns(
            repeats=count.cast(pl.Int64).fill_null(1),
            sheet=(~is_row & ~is_cell).cum_sum(),
            row=(~is_cell).cum_sum(),
        )
        .with_columns(
            rows=(repeats * is_row).cum_sum().over("sheet"),
            columns=(repeats * is_cell).cum_sum().over("row"),
        )
        .filter(is_cell & tag.str.contains("value-type="))
        .group_by("sheet")
        .agg(pl.max("rows", "columns"))
        .drop("sheet")
        .rows()
    )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * int(26**at) for at, letter in enumerate(reversed(letters)))


def _letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (_letters(before) if before else "") + chr(65 + last)
