"""The sheets in a file of any supported kind, which is told by its content."""

import codecs
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from fedsense.data.files.binary import is_binary, is_workbook, read_binary
from fedsense.data.files.delimited import read_delimited
from fedsense.data.files.isolation import read_isolated
from fedsense.data.files.json_files import is_json, read_json
from fedsense.data.files.nem12 import is_nem12, read_nem12
from fedsense.data.files.sheets import Sheet, is_picked
from fedsense.data.files.sizes import BYTES_PER_CELL, check_size
from fedsense.data.files.unpacking import File, table_files
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_ENCODINGS = ("cp1252", "utf-16", "cp1250", "cp1251", "gb18030", "shift_jis", "euc_kr")
_NOT_READ = {
    rb"(?i)<(\?xml|!doctype|html)|%PDF": "a web page, XML or PDF: export it as CSV or Excel",
    rb"100,NEM13,": "NEM13, which has no intervals: ask for the meter's NEM12 file",
    rb'"TOB[123]"': "a Campbell logger's binary table: convert it to TOA5",
}


def read_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    files = list(table_files(path))
    if not files:
        raise BadInputError(f"{path} holds no CSV, TSV, Excel, Parquet or JSON Lines file")
    picked = [file for file in files if is_picked(file.name, options.sheet)]
    sheets = _sheets(picked or files, options, is_alone=len(files) == 1)
    if sheets and picked and options.sheet:
        return sheets
    if chosen := [sheet for sheet in sheets if is_picked(sheet.name, options.sheet)]:
        return chosen
    if not sheets:
        raise BadInputError(f"{path} has no rows of readings")
    question = f"{path} has no sheet or file {options.sheet!r}"
    raise AmbiguousInputError(question, "sheet", [sheet.name for sheet in sheets])


def _sheets(files: list[File], options: ReadOptions, *, is_alone: bool) -> list[Sheet]:
    binary = [file for file in files if is_binary(file)]
    read = dict(zip(binary, read_isolated(read_binary, binary, options), strict=True))
    sheets, cells, stored = [], 0, 0
    for file in files:
        own = read[file] if file in read else _text_sheets(file, options, is_alone)
        if not is_alone and is_workbook(file):
            own = [replace(sheet, name=f"{file.name}/{sheet.name}") for sheet in own]
        sheets += own
        # Many small files may not each claim what one may.
        cells += sum(sheet.frame.height * (sheet.frame.width - 1) for sheet in own)
        stored += file.stored_size
        check_size(BYTES_PER_CELL * cells, stored, f"{file.name} with the files before it")
    return sheets


def _text_sheets(file: File, options: ReadOptions, is_alone: bool) -> list[Sheet]:
    for form, what in _NOT_READ.items():
        if re.match(form, _start(file)):
            raise BadInputError(f"{file.name} is {what}")
    try:
        # JSON is in UTF-8 as a rule, whatever the files beside it are in.
        file = file if is_json(_start(file)) else _in_utf8(file, options)
        if is_json(_start(file)):
            return read_json(file, options)
        file = file.whole_lines() if options.growing else file
        if is_nem12(_start(file)):
            return [read_nem12(file, options)]
        return [read_delimited(file, options, typed=is_alone)] if _start(file) else []
    except UnicodeError:
        question = f"{file.name} is not a workbook, Parquet, or text in {options.encoding}"
        raise AmbiguousInputError(question, "encoding", _ENCODINGS) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise BadInputError(f"cannot read {file.name}: {reason}") from None


def _start(file: File) -> bytes:
    return file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()


def _in_utf8(file: File, options: ReadOptions) -> File:
    if options.encoding == "utf-8":
        return file
    decoder = codecs.getincrementaldecoder(options.encoding)()
    return replace(file, source=decoder.decode(file.read(), not options.growing).encode())
