import bz2
import gzip
import zipfile

import polars as pl
import pytest
import xlsxwriter

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from tests.core.data.reading import read, task

TABLE = b"time,power\n" + b"".join(b"%d,%d\n" % (1_700_000_000 + n, n * n) for n in range(200))
BAD = {
    "empty": (b"", "no rows"),
    "header only": (b"time,power\n", "no rows"),
    "cut short": (gzip.compress(TABLE)[:-20], "damaged"),
    "picture": (b"\x89PNG\r\n\x1a\n", "not a workbook"),
    "web page": (b"<!DOCTYPE html><p>Please sign in", "web page"),
    "broken parquet": (b"PAR1" + bytes(40), "cannot read"),
    "broken zip": (b"PK\3\4" + bytes(40), "damaged"),
    "broken json": (b'{"time": 1}\n{"time"', "not JSON Lines"),
    "deep json": (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "DOCUMENT_DEPTH"),
    "endless line": (b"1," * 400_000, "never end"),
    "open quote": (TABLE.replace(b",4\n", b',"4\n'), "line 4: a quotation mark"),
    "unquoted decimal commas": (b"time,power\n2024-01-01,1,5\n2024-01-02,2,5\n", "3 cells, not 2"),
    "no times": (b"time,power\nsoon,1\n", "holds no times"),
    "no values": (b"time,power\n2024-01-01,\n", "no readings in 'power'"),
    "long span": (b"time,power\n2000-01-01,1\n2024-01-01,2\n", "FEDSENSE_MAX_GRID_STEPS"),
}


@pytest.mark.parametrize(("content", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_gets_a_message_with_the_cause(save, content, cause):
    with pytest.raises(BadInputError, match=cause):
        read(save(content), task(step="1s"))


def test_a_path_without_tables(tmp_path):
    with pytest.raises(BadInputError, match="holds no CSV"):
        read(tmp_path)
    with pytest.raises(BadInputError, match="No such file"):
        read(tmp_path / "absent.csv")


def test_the_limit_counts_unpacked_bytes_of_all_files(save, tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "data_bytes", len(TABLE) - 1)
    pl.DataFrame({"power": [0] * len(TABLE)}).write_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", TABLE)
    save(TABLE[:-30], "days/1.csv")
    folder = save(TABLE[:-30], "days/2.csv").parent
    packed = save(gzip.compress(TABLE), "a.gz")
    for path in (save(TABLE), packed, folder, tmp_path / "a.parquet", tmp_path / "a.zip"):
        with pytest.raises(BadInputError, match="FEDSENSE_MAX_DATA_BYTES"):
            read(path)


def test_a_stray_cell_in_a_workbooks_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as methods:
        sheet = methods.add_worksheet()
        sheet.write("A1", "power")
        sheet.write("XFD1048576", 1)
    with pytest.raises(BadInputError, match="reach XFD1048576"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_a_bomb_is_refused_long_before_the_limit(save, compress):
    with pytest.raises(BadInputError, match="250 times its size"):
        read(save(compress(bytes(10_000_000)) * 1000))


def test_a_missing_column_points_to_the_file_that_was_left_out(save):
    save(TABLE, "days/1.csv")
    folder = save(b"site,height\n1,2\n", "days/sites.csv").parent
    with pytest.raises(BadInputError, match=r"no column 'height'\. Left out sites\.csv"):
        read(folder, task("height"))
