"""Small files that would take more memory than a machine has."""

import gzip
import io
import struct
import zipfile

import polars as pl
import pytest

from fedsense.data.inspection import inspect
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

PARTS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def excel(kind, book, sheet):
    link = '<Relationships><Relationship Id="a" Type="{}/{}" Target="{}"/></Relationships>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": link.format(PARTS, "officeDocument", f"xl/workbook.{kind}"),
            f"xl/_rels/workbook.{kind}.rels": link.format(
                PARTS, "worksheet", f"worksheets/s.{kind}"
            ),
            f"xl/workbook.{kind}": book,
            f"xl/worksheets/s.{kind}": sheet,
        }
    )


def xlsx(row, column, declared="A1:A2"):
    last = "<c/>" * column + "<c><v>3</v></c>"
    return excel(
        "xml",
        f'<workbook xmlns:r="{PARTS}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>',
        f'<worksheet><dimension ref="{declared}"/><sheetData><row><c><v>1</v></c></row>'
        f'<row r="{row + 1}">{last}</row></sheetData></worksheet>',
    )


def xlsb(row, column):
    def record(kind, body=b""):
        return (
            bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128])
            + bytes([len(body)])
            + body
        )

    def cell(row, column, value):
        return record(0, struct.pack("<I13x", row)) + record(5, struct.pack("<I4xd", column, value))

    sheet = record(156, struct.pack("<8xI2sI2s", 1, b"a", 1, b"S"))
    cells = record(145) + cell(0, 0, 1) + cell(row, column, 3) + record(146)
    return excel("bin", sheet + record(144) + record(132), record(148, bytes(16)) + cells)


def xls(row, column):
    def record(kind, form, *values):
        return struct.pack(f"<HH{form}", kind, struct.calcsize(f"<{form}"), *values)

    def entry(name, kind, child, start, size):
        fields = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, -1, -1, child, start, size)
        return struct.pack("<64sHBx3i36xiQ", *fields)

    begin, end = record(0x809, "HH12x", 0x600, 5), record(10, "")
    cells = record(0x203, "3Hd", 0, 0, 0, 1) + record(0x203, "3Hd", row, column, 0, 3)
    book = begin + record(0x85, "I2xBx1s", 37, 1, b"S") + end + begin + cells + end
    # The container: a header, a table of sectors, a directory, and eight sectors of the book.
    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    tables = head.ljust(512, b"\xff") + sectors.ljust(512, b"\xff")
    return tables + directory.ljust(512, b"\0") + book.ljust(4096, b"\0")


def ods(row, column):
    def cells(count, value):
        filled = f'office:value-type="float" office:value="{value}"' if value else ""
        return f'<table:table-cell table:number-columns-repeated="{count}" {filled}/>'

    def rows(count, cells):
        return f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'

    body = rows(1, cells(1, 1)) + rows(row, cells(column + 1, 3)) + rows(10**6, cells(16_000, 0))
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f'<table:table table:name="S">{body}</table:table>',
        }
    )


def parquet(column):
    content = io.BytesIO()
    column.alias("a").to_frame().write_parquet(content)
    return content.getvalue()


def test_workbooks_whose_cells_are_near_are_read_whatever_they_declare(save):
    save(xlsx(1, 0, declared="A1:XFD1048576"), "books/a.xlsx")
    for make in (xlsb, xls, ods):
        path = save(make(1, 0), f"books/a.{make.__name__}")
    found = inspect(path.parent)
    assert (found.rows, found.columns[0].mean) == (8, 2)


@pytest.mark.parametrize("make", [xlsx, xlsb, xls, ods])
def test_a_cell_far_away_is_refused(save, make):
    with pytest.raises(BadInputError, match="FEDSENSE_MAX_DATA_BYTES"):
        inspect(save(make(65_000, 16_000)))


def test_a_parquet_footer_that_claims_two_billion_columns(save):
    footer = b"\x15\x02\x19\xfc\xff\xff\xff\xff\x07" + bytes(20)
    with pytest.raises(BadInputError, match="damaged"):
        inspect(save(b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1"))


def test_a_date_past_the_calendar_in_parquet(save):
    with pytest.raises(BadInputError, match="outside the calendar"):
        inspect(save(parquet(pl.Series([0, 2**31 - 1]).cast(pl.Date))))


def test_a_reader_that_takes_too_long_is_ended(save, monkeypatch):
    monkeypatch.setattr(LIMITS, "reading_seconds", 0)
    with pytest.raises(BadInputError, match="FEDSENSE_MAX_READING_SECONDS"):
        inspect(save(xlsx(1, 0)))


TEXTS = {
    "columns": (b"1," * 20_000 + b"\n", "COLUMNS"),
    "empty lines": (b"1," * 9_000 + b"\n" * 100_000, "DATA_BYTES"),
    "packed empty lines": (gzip.compress(b"a,b,c,d\n1,2,3,4\n" * 2 + b"\n" * 10**7), "DATA_BYTES"),
    "a key for each line": (b"\n".join(b'{"k%d":1}' % n for n in range(16_000)), "DATA_BYTES"),
    "packed lists": (gzip.compress(b"[[1]," + b"[]," * 5_000_000), "DATA_BYTES"),
    "depth": (b"[" * 99 + b'{"a":1}' + b"]" * 99, "DOCUMENT_DEPTH"),
    "nem12": (gzip.compress(b"100,NEM12" + b"," * 5_000_000), "DATA_BYTES"),
}


@pytest.mark.parametrize(("content", "limit"), TEXTS.values(), ids=TEXTS)
def test_text_that_claims_too_much(save, content, limit):
    with pytest.raises(BadInputError, match=f"FEDSENSE_MAX_{limit}"):
        inspect(save(content))


def test_bzip2_in_an_archive_is_held_to_its_declared_size(save):
    content = bytearray(zipped({"a.csv": "a\n" + "1\n" * 999}, zipfile.ZIP_BZIP2))
    assert inspect(save(bytes(content))).rows == 999
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 100)
    with pytest.raises(BadInputError, match="larger than it says"):
        inspect(save(bytes(content)))


def test_inspecting_long_form_counts_a_column_for_each_quantity(save, monkeypatch):
    monkeypatch.setattr(LIMITS, "data_bytes", 100_000)
    with pytest.raises(BadInputError, match="402 columns"):
        inspect(save(["name,value", *(f"s{n},1" for n in range(400))]))
