"""A table whose rows of readings are interrupted by captions, subtotals and further headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from fedsense.data.files.cells import (
    CLOCK,
    DATE,
    NUMBER_OR_TIME,
    SUMMARY,
    has_date,
    is_time,
    is_value,
)
from fedsense.data.files.layout import Layout, Rows, is_caption, names_in, trimmed, unique_names
from fedsense.data.files.numbers import NO_NUMBER
from fedsense.data.files.sheets import LINE, Sheet, stack, without_empty_rows, without_footer
from fedsense.data.files.uneven_rows import Dialect, UnevenRows, cells_of
from fedsense.data.names import key, split_unit
from fedsense.data.questions import quoted
from fedsense.data.times.parsing import date_parts
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

_MOST_HEADERS, _MOST_CAPTIONS = 50, 200_000
_DATE_AND_TIME = re.compile(rf"(\w+day,? )?{DATE.pattern}([ T]\d\d?:[\d:]+)?")
_MONTH = re.compile(
    r"(?i)(?<!\d\W)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W{1,2}(\d{4})\b"
)


@dataclass(frozen=True)
class _Break:
    """Rows that hold no readings, one after another."""

    last_line: int
    # Of the readings that follow, if these rows have a header.
    names: list[str] | None
    captions: Rows


def read_sections(
    name: str,
    grid: pl.DataFrame,
    layout: Layout,
    options: ReadOptions,
    dialect: Dialect | None = None,
) -> Sheet:
    """`grid` has the cells of the rows from `layout.start` on, in columns of any name."""
    notes: list[str] = []
    if LINE not in grid.columns:
        grid = grid.with_row_index(LINE, layout.start + 1)
    if len(layout.names) > 1:
        grid = without_empty_rows(grid, cells_of(grid))
    grid = without_footer(grid, cells_of(grid)[: len(layout.names)], name, notes)
    uneven = UnevenRows(name, options, dialect or Dialect(), notes)
    others = _other_rows(grid, layout)
    if others.height > _MOST_CAPTIONS:
        raise BadInputError(f"{name} is not a table: over {_MOST_CAPTIONS:,} rows are no readings")
    if others.is_empty():
        frame = uneven.named(grid, layout.names)
    else:
        grid = grid.filter(~pl.col(LINE).is_in(others[LINE].implode()))
        breaks = [*_breaks(others, grid, layout)]
        frame = _by_header(name, grid, breaks, layout, uneven, notes)
        frame = _with_table_numbers(_with_captions(frame, breaks, layout), breaks, layout)
        if captions := [row for one in breaks for row in one.captions]:
            more = f" (and {len(captions) - 1:,} more)" if len(captions) > 1 else ""
            shown = quoted(_text(captions[0]))
            notes.append(f"{name}: took {shown}{more} for a caption or a total, not a reading")
    stated = layout.stated()
    frame = frame if any(map(has_date, layout.times)) else _with_month(frame, stated.preamble)
    return Sheet(name, frame, stated=stated, notes=tuple(notes))


def _other_rows(grid: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The rows that are no readings, as text. One with a bad cell is still a reading."""
    cells = cells_of(grid)
    header = [] if layout.header is None else layout.above[layout.header]
    valued = [cells[at] for at in layout.valued if at < len(cells)]
    first = grid[(valued or cells)[0]]
    # Among times of day, a date is a caption.
    usual = layout.usual_cell(layout.valued[0]) if valued else ""
    form = CLOCK if re.match(CLOCK, usual) and not has_date(usual) else NUMBER_OR_TIME
    is_plain = first.is_not_null()
    if first.dtype == pl.String:
        # Comparing is much faster than matching, and whatever begins with a digit has this form.
        is_plain = first.is_between(pl.lit("0"), pl.lit(":"), "left").fill_null(False)
        if form == CLOCK or not is_plain.all():
            is_plain = first.str.strip_chars_start().str.contains(form).fill_null(False)
        # A date alone may be the caption of the header below it.
        is_plain &= is_plain.shift(-1, fill_value=True) | grid[cells[-1]].is_not_null()
    if is_plain.all():
        return grid.clear()
    text = grid.filter(~is_plain).select(
        LINE, pl.col(cells).cast(pl.String).str.strip_chars().fill_null("")
    )
    repeated = [pl.col(cell) == name for cell, name in zip(cells, header, strict=False)]
    is_other = pl.all_horizontal(repeated) if any(header) else pl.lit(False)
    if not valued or len(cells) == 1:
        return text.filter(is_other)

    lead, is_lone = pl.col(valued[0]), pl.all_horizontal(pl.col(cells[1:]) == "")
    is_word = ~lead.str.contains(form) & ~lead.str.contains(NO_NUMBER)
    labels = [row[0] for row in layout.above if row and not is_value(row[0])]
    is_other |= is_word & (lead.str.contains(rf"{SUMMARY}|:$|^#") | lead.is_in(labels) | is_lone)
    if layout.times:  # A row without a time or any other value can be no reading.
        has_value = pl.any_horizontal(pl.col(valued).str.contains(NUMBER_OR_TIME))
        is_other |= ~has_value & pl.any_horizontal(~pl.col(cells).str.contains(NO_NUMBER))
    heads = is_other.shift(-1) & ~is_lone.shift(-1) & (pl.col(LINE).diff(-1).cast(pl.Int64) == -1)
    return text.with_columns(pl.col(LINE).cast(pl.Int64)).filter(
        is_other | (is_lone & heads.fill_null(False))
    )


def _breaks(others: pl.DataFrame, grid: pl.DataFrame, layout: Layout) -> Iterator[_Break]:
    readings, cells = grid[LINE].to_numpy(), grid.select(cells_of(grid))
    places = np.searchsorted(readings, others[LINE].to_numpy()).tolist()
    known = {_bare(name) for name in layout.names} - {""}
    for place, run in groupby(zip(places, others.iter_rows(), strict=True), lambda row: row[0]):
        lines, rows = zip(*((row[0], [*row[1:]]) for _, row in run), strict=True)
        after_gap = 0 < place < len(readings) and lines[0] > readings[place - 1] + 1
        below = sum(cell is not None for cell in cells.row(place)) if after_gap else 0
        at = _header_among([*rows], known, layout, below)
        if at is None:
            yield _Break(lines[-1], None, [*rows])
        else:
            captions = [*rows[:at], *filter(is_caption, rows[at + 1 :])]
            yield _Break(lines[-1], _names([*rows[at:]], layout), captions)


def _header_among(rows: Rows, known: set[str], layout: Layout, below: int) -> int | None:
    """The row with most of the first header's names.

    After an empty line another table may begin, whose header has a name for each cell `below` it.
    """
    above = [*map(trimmed, layout.above)]
    first = [] if layout.header is None else above[layout.header]
    scores = {}
    for at, row in enumerate(map(trimmed, rows)):
        names = {*row} - {""}
        shared = len(known & {*map(_bare, names)})
        is_worded = len(names) > 1 and not any(map(is_value, names)) and not row[0].endswith(":")
        is_new = is_worded and row not in above and (shared or len(row) == below)
        if row == first or is_new:
            scores[at] = (row == first, shared, len(names))
    return max(scores, key=scores.__getitem__, default=None)


def _names(heading: Rows, layout: Layout) -> list[str]:
    heading = [trimmed(row) for row in heading]
    first = [trimmed(row) for row in layout.above[layout.header or 0 :]]
    if all(row in first or is_caption(row) for row in heading):
        return layout.names
    spelling = {key(name): name for name in layout.names}
    return unique_names([spelling.get(key(name), name) for name in names_in(heading, 0)])


def _by_header(
    name: str,
    grid: pl.DataFrame,
    breaks: list[_Break],
    layout: Layout,
    uneven: UnevenRows,
    notes: list[str],
) -> pl.DataFrame:
    """Each row's cells are named by the header above it, since columns may come and go."""
    headed = [(0, (*layout.names,))] + [(b.last_line, (*b.names,)) for b in breaks if b.names]
    headers = [*dict.fromkeys(names for _, names in headed)]
    if len(headers) > _MOST_HEADERS:
        raise BadInputError(f"{name} is not one table: it has over {_MOST_HEADERS} headers")
    kinds = np.array([headers.index(names) for _, names in headed])
    own = kinds[np.searchsorted([line for line, _ in headed], grid[LINE].to_numpy()) - 1]
    frames = []
    for at, names in enumerate(headers):
        rows = grid.filter(own == at)
        if {*map(_bare, names)} & {*map(_bare, layout.names)} or not at:
            frames.append(uneven.named(rows, [*names]))
        elif rows.height:
            notes.append(f"Left out the other table in {name}, from line {rows[LINE][0]}")
    return stack(frames, name).sort(LINE) if len(frames) > 1 else frames[0]


def _with_captions(frame: pl.DataFrame, breaks: list[_Break], layout: Layout) -> pl.DataFrame:
    """Captions may be all that gives a section's day, or tells one meter's rows from another's."""
    titled = {one.last_line: titles for one in breaks if (titles := _titles(one.captions))}
    if not titled:
        return frame
    above = _titles([row for at, row in enumerate(layout.above) if at != layout.header])
    later = next(iter(titled.values()))
    alike = [title for title in above if title.split()[0] in {one.split()[0] for one in later}]
    texts = [" ".join(titles) for titles in (alike or above[-len(later) :], *titled.values())]
    own = np.searchsorted([0, *titled], frame[LINE].to_numpy()) - 1

    dates = pl.Series([found[0] if (found := DATE.search(text)) else None for text in texts])
    if layout.times and not any(map(has_date, layout.times)) and dates.count():
        frame = _with_column(frame, "date", dates.forward_fill().gather(own))
    sections = pl.Series([_DATE_AND_TIME.sub("", text).strip(" ,:") for text in texts])
    if sections.n_unique() > 1 and above:
        frame = _with_column(frame, "section", sections.gather(own))
    return frame


def _with_table_numbers(frame: pl.DataFrame, breaks: list[_Break], layout: Layout) -> pl.DataFrame:
    """Tables that all begin at one time are different series, even if their captions are alike."""
    if not any(map(has_date, layout.times)):
        return frame
    times = [name for at, name in enumerate(layout.names) if is_time(layout.usual_cell(at))]
    starts = [0, *(one.last_line for one in breaks if one.names)]
    own = pl.Series(np.searchsorted(starts, frame[LINE].to_numpy()))
    firsts = frame.filter(own.is_first_distinct())
    told_apart = firsts["section"].n_unique() if "section" in frame.columns else 1
    is_needed = firsts.height > told_apart and firsts.select(times).n_unique() == 1
    return _with_column(frame, "table", own.cast(pl.String)) if is_needed else frame


def _with_month(frame: pl.DataFrame, preamble: str) -> pl.DataFrame:
    """A monthly report numbers its days, and names the month in its title."""
    parts, months = date_parts(frame.columns), {*_MONTH.findall(preamble)}
    if parts.keys() != {"day"} or len(months) != 1:
        return frame
    days = frame[parts["day"]].cast(pl.Float64, strict=False).cast(pl.Int8, strict=False)
    return _with_column(frame, "date", days.cast(pl.String) + " {} {}".format(*months.pop()))


def _with_column(frame: pl.DataFrame, name: str, values: pl.Series) -> pl.DataFrame:
    is_taken = name in map(key, frame.columns)
    return frame.with_columns(values.alias(f"{name} in caption" if is_taken else name))


def _titles(captions: Rows) -> list[str]:
    texts = map(_text, captions)
    return [text for text in texts if text and not re.match(SUMMARY, text)]


def _text(row: list[str]) -> str:
    return " ".join(filter(None, row))


def _bare(name: str) -> str:
    return key(split_unit(name)[0])
