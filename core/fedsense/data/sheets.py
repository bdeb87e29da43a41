"""The cells of one table, from a file, a workbook's sheet, or many of those joined."""

import re
from dataclasses import dataclass, field, replace

import polars as pl

from fedsense.data.layout import is_value
from fedsense.data.names import key
from fedsense.data.stated import Stated

# Beside a joined sheet's own columns: where each row came from.
LINE, PART = "__line", "__part"
_FOOTER = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal|average|avg|mean|m(in|ax)(imum)?)\b", re.I
)


@dataclass(frozen=True)
class Sheet:
    name: str
    frame: pl.DataFrame
    first_line: int = 1
    # The decimal marks that its first rows give reason to expect.
    marks: frozenset[str] = frozenset()
    # Of a joined sheet, the parts that were left out because their columns differ.
    left_out: tuple[str, ...] = ()
    stated: Stated = field(default_factory=Stated)


def join(sheets: list[Sheet], notes: list[str]) -> Sheet:
    """The rows of readings in all sheets that have columns in common with the largest."""
    sheets = [replace(sheet, frame=_readings(sheet, notes)) for sheet in sheets]
    main = max(sheets, key=lambda sheet: sheet.frame.height * (sheet.frame.width - 1))
    spelling = {key(name): name for name in main.frame.columns if name != LINE}
    parts = pl.Enum(sorted({sheet.name for sheet in sheets}))
    frames, marks, left_out = [], frozenset[str](), []
    for sheet in sheets:
        own = sheet.frame.drop(LINE).columns
        respelled = {name: spelling[key(name)] for name in own if key(name) in spelling}
        if sheet is main or (respelled and sheet.frame.height):
            unique = len(set(respelled.values())) == len(respelled)
            frame = sheet.frame.rename(respelled) if unique else sheet.frame
            frames.append(frame.with_columns(pl.lit(sheet.name, parts).alias(PART)))
            marks |= sheet.marks
        elif sheet.frame.height:
            left_out.append(sheet.name)
    joined = pl.concat(frames, how="diagonal_relaxed")
    return Sheet(main.name, joined, marks=marks, left_out=tuple(left_out), stated=main.stated)


def _readings(sheet: Sheet, notes: list[str]) -> pl.DataFrame:
    """Without empty rows, empty unnamed columns, repeated headers and a footer."""
    frame = sheet.frame
    frame = frame.drop(
        column.name
        for column in frame
        if re.fullmatch(r"column \d+", column.name) and _blank(column).all() and frame.width > 1
    )
    names = frame.columns
    frame = frame.with_row_index(LINE, sheet.first_line)
    if not names:
        return frame.clear()
    # In a single column, an empty row is a missing reading.
    if len(names) > 1 and any(frame[name].has_nulls() for name in names):
        empty = _blank(frame[names[-1]])
        for name in names[:-1]:
            empty = empty & _blank(frame[name]) if empty.any() else empty
        frame = frame.filter(~empty) if empty.any() else frame
    if all(frame.schema[name] == pl.String for name in names):
        frame = frame.filter(pl.col(names[-1]).ne_missing(names[-1]))

    cells = frame.drop(LINE)
    footer = 0
    while footer < min(cells.height - 1, 30) and _is_footer(cells, cells.height - 1 - footer):
        footer += 1
    if footer and len(names) > 1:
        notes.append(f"Left out the footer of {sheet.name}, from line {frame[LINE][-footer]}")
    return frame.head(frame.height - footer)


def _blank(column: pl.Series) -> pl.Series:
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
    if _FOOTER.match(first):  # unless it is a label like any other
        return bool(frame[name].eq(row[name]).sum() == 1)
    is_remark = not is_value(first) and (
        2 * len(cells) <= frame.width or not any(map(is_value, cells.values()))
    )
    is_remark &= frame.width > 1
    return is_remark and name == frame.columns[0] and is_value(str(frame[name][0]))
