"""The cells of one table, from a file, a workbook's sheet, or many of those joined."""

import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import PurePath

import polars as pl

from fedsense.data.files.cells import SUMMARY, is_value
from fedsense.data.files.metadata import Stated
from fedsense.data.files.sizes import check_cells
from fedsense.data.names import is_unnamed, key
from fedsense.data.questions import AmbiguousInputError

# Beside a joined sheet's own columns: where each row came from.
LINE, PART = "__line", "__part"
_NOTES_SHOWN = 10


@dataclass(frozen=True)
class Sheet:
    name: str
    # Without the column LINE, its rows are counted from 1.
    frame: pl.DataFrame
    # The decimal marks that its first rows give reason to expect.
    marks: frozenset[str] = frozenset()
    # Of a joined sheet, the parts that were left out because their columns differ.
    left_out: tuple[str, ...] = ()
    stated: Stated = field(default_factory=Stated)
    notes: tuple[str, ...] = ()
    # It had a day in each row, and now has its readings in one column.
    is_unfolded: bool = False


def is_picked(name: str, pattern: str | None) -> bool:
    pattern, path = (pattern or "*").lower(), PurePath(name.lower())
    return any(
        form == pattern or fnmatch(form, pattern) for form in (str(path), path.name, path.stem)
    )


def stack(frames: list[pl.DataFrame], name: str) -> pl.DataFrame:
    """One below the other, with their columns matched by name."""
    columns = {column for frame in frames for column in frame.columns} - {LINE, PART}
    filled = sum(frame.height * frame.width for frame in frames)
    check_cells(sum(frame.height for frame in frames), len(columns), filled, name)
    return pl.concat(frames, how="diagonal_relaxed")


def join(sheets: list[Sheet], notes: list[str]) -> Sheet:
    """The rows of readings in all sheets that have columns in common with the largest."""
    own_notes = [note for sheet in sheets for note in sheet.notes]
    sheets = [replace(sheet, frame=_readings(sheet, own_notes)) for sheet in sheets]
    notes += own_notes[:_NOTES_SHOWN]
    if len(own_notes) > _NOTES_SHOWN:
        notes.append(f"There are {len(own_notes) - _NOTES_SHOWN:,} more such notes")
    main = max(sheets, key=lambda sheet: sheet.frame.height * (sheet.frame.width - 1))
    spelling = {key(name): name for name in main.frame.columns if name != LINE}
    parts = pl.Enum(sorted({sheet.name for sheet in sheets}))
    frames, joined, left_out = [], [], []
    for sheet in sheets:
        own = sheet.frame.drop(LINE).columns
        respelled = {name: spelling[key(name)] for name in own if key(name) in spelling}
        if sheet is main or (respelled and sheet.frame.height):
            unique = len(set(respelled.values())) == len(respelled)
            frame = sheet.frame.rename(respelled) if unique else sheet.frame
            frames.append(frame.with_columns(pl.lit(sheet.name, parts).alias(PART)))
            joined.append(sheet)
        elif sheet.frame.height:
            left_out.append(sheet.name)
    return Sheet(
        main.name,
        stack(frames, f"{main.name} and the files beside it"),
        marks=frozenset(mark for sheet in joined for mark in sheet.marks),
        left_out=tuple(left_out),
        stated=_stated_by_all(joined, main),
        is_unfolded=all(sheet.is_unfolded for sheet in joined),
    )


def _stated_by_all(sheets: list[Sheet], main: Sheet) -> Stated:
    units: dict[str, str] = {}
    zones = {sheet.stated.zone for sheet in sheets} - {None}
    for sheet in sheets:
        differ = [n for n, unit in sheet.stated.units.items() if units.setdefault(n, unit) != unit]
        if differ or len(zones) > 1:
            what = f"units for {differ[0]!r}" if differ else "time zones"
            question = f"{main.name} and the files beside it state different {what}"
            raise AmbiguousInputError(question, "sheet", [sheet.name for sheet in sheets])
    return replace(
        main.stated,
        zone=next(iter(zones), None),
        units=units,
        amounts=frozenset(name for sheet in sheets for name in sheet.stated.amounts),
        ends=frozenset(name for sheet in sheets for name in sheet.stated.ends),
    )


def _readings(sheet: Sheet, notes: list[str]) -> pl.DataFrame:
    """Without empty rows, empty unnamed columns and a footer."""
    frame = sheet.frame if LINE in sheet.frame.columns else sheet.frame.with_row_index(LINE, 1)
    frame = frame.drop(
        column.name
        for column in frame
        if is_unnamed(column.name) and blank(column).all() and frame.width > 2
    )
    names = frame.drop(LINE).columns
    if not names:
        return frame.clear()
    return without_footer(without_empty_rows(frame, names), names, sheet.name, notes)


def without_empty_rows(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    # In a single column, an empty row is a missing reading.
    if len(names) == 1 or not any(frame[name].has_nulls() for name in names):
        return frame
    empty = blank(frame[names[-1]])
    for name in names[:-1]:
        empty = empty & blank(frame[name]) if empty.any() else empty
    return frame.filter(~empty) if empty.any() else frame


def without_footer(
    frame: pl.DataFrame, names: list[str], subject: str, notes: list[str]
) -> pl.DataFrame:
    cells = pl.DataFrame([frame[name] for name in names])
    footer = 0
    while footer < min(cells.height - 1, 30) and _is_footer(cells, cells.height - 1 - footer):
        footer += 1
    if footer and len(names) > 1:
        notes.append(f"Left out the footer of {subject}, from line {frame[LINE][-footer]}")
    return frame.head(frame.height - footer)


def blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_chars().fill_null("") == ""
    return column.is_null()


def _is_footer(frame: pl.DataFrame, at: int) -> bool:
    """A row of totals, or a remark under a column of numbers or times."""
    row = frame.row(at, named=True)
    cells = {name: str(cell).strip() for name, cell in row.items() if cell not in (None, "")}
    if not cells:
        return True
    name, first = next(iter(cells.items()))
    if re.match(SUMMARY, first):  # unless it is a label like any other
        return bool(frame[name].eq(row[name]).sum() == 1)
    is_remark = not is_value(first) and (
        2 * len(cells) <= frame.width or not any(map(is_value, cells.values()))
    )
    is_remark &= frame.width > 1
    return is_remark and name == frame.columns[0] and is_value(str(frame[name][0]))
