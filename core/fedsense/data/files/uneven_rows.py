"""Rows with more or fewer cells than the header has names.

Cells are matched to names from the left, which is wrong if a cell is missing or added in the
middle. So such rows are kept unasked only if their own values show that nothing has shifted.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedsense.data.files.cells import NUMBER_OR_TIME, has_date, is_time, names_a_time
from fedsense.data.files.layout import unique_names
from fedsense.data.files.sheets import LINE, blank
from fedsense.data.names import is_unnamed
from fedsense.data.questions import AmbiguousInputError, quoted, unreadable
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

# How many cells a row's line had. A grid without this column has no short rows.
WIDTH = "__width"

_REMARK = re.compile(r"(?i)note|comment|remark|flag|event|error|alarm|status|quality")
_COUNTS_ROWS = re.compile(r"(?i)#|(\w*[ _])?(id|n[or]?|num(ber)?|index|row|record|scan|sample)\.?")
# Up to this share of a file's rows are faults in it, and more are the way it is written.
_RARE = 0.1
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Dialect:
    separator: str = ""
    # The header and the first row both begin with a quotation mark.
    is_quoted: bool = False


def cells_of(grid: pl.DataFrame) -> list[str]:
    return [name for name in grid.columns if name not in (LINE, WIDTH)]


class UnevenRows:
    """Gives a grid's columns their names. `notes` gets whatever is assumed or left out."""

    def __init__(self, name: str, options: ReadOptions, dialect: Dialect, notes: list[str]) -> None:
        self._name, self._options, self._dialect, self._notes = name, options, dialect, notes

    def named(self, grid: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        while len(cells := cells_of(grid)) > len(names) and blank(grid[cells[-1]]).all():
            grid = grid.drop(cells[-1])
        if len(cells) > len(names):
            grid, names = self._wide(grid, names)
        if WIDTH in grid.columns and len(names) > 1:
            grid = self._short(grid, names)
        columns = [grid[cell] for cell in cells_of(grid)]
        unnamed = [""] * (len(columns) - len(names))
        names = unique_names([*("" if is_unnamed(name) else name for name in names), *unnamed])
        return pl.DataFrame({LINE: grid[LINE], **dict(zip(names, columns, strict=False))})

    def _wide(self, grid: pl.DataFrame, names: list[str]) -> tuple[pl.DataFrame, list[str]]:
        cells, answer = cells_of(grid), self._options.uneven_rows
        is_wide = pl.DataFrame([~blank(grid[cell]) for cell in cells[len(names) :]])
        wide = is_wide.select(pl.any_horizontal(pl.all())).to_series()
        rows = grid.filter(wide)
        one_more = len(cells) == len(names) + 1 and grid[cells[0]].is_unique().all()
        if one_more and (
            answer == "row-names" or (not answer and self._has_row_names(grid, names))
        ):
            self._notes.append(f"Took the first cells of {self._name} for the names of its rows")
            return grid, ["row name", *names]

        first = [str(cell or "").strip() for cell in rows.select(cells).row(0)]
        while not first[-1]:
            first.pop()
        surplus = ", ".join(map(quoted, [*filter(None, first[len(names) :])][:3]))
        count = rows[WIDTH][0] if WIDTH in rows.columns else len(first)
        problem = self._describe(rows, f"has {count} cells, not {len(names)}")
        problem += f", and no name for {surplus}"
        if answer == "keep" or (not answer and _end_before_surplus(rows, cells, len(names))):
            self._notes.append(f"{problem}: read as column {len(first)}")
            return grid, names
        if rows.height == grid.height:
            may_be_named = one_more and not (names_a_time(names[0]) and is_time(first[0]))
            raise self._all_wide(problem, first, ["keep", *["row-names"] * may_be_named])
        if not self._skips:
            if _are_rare(rows, grid):
                raise unreadable(problem)
            raise _question(problem, ["keep", "skip"])
        self._notes.append(f"{problem}: left out")
        return grid.filter(~wide).drop(cells[len(names) :]), names

    def _has_row_names(self, grid: pl.DataFrame, names: list[str]) -> bool:
        """R writes each row's name first, with nothing for it in the header."""
        cells = grid.select(cells_of(grid))
        if WIDTH in grid.columns and (grid[WIDTH] != cells.width).any():
            return False
        first = [str(cell or "") for cell in cells.row(0)]
        for at, name in enumerate(names):
            if names_a_time(name) and is_time(first[at]) != is_time(first[at + 1]):
                return is_time(first[at + 1])
        if _COUNTS_ROWS.fullmatch(names[0]) or (names_a_time(names[0]) and is_time(first[0])):
            return False
        numbers = cells[:, 0].cast(pl.Int64, strict=False)
        counts = (
            cells.height > 2 and numbers[0] in (0, 1) and numbers.diff()[1:].eq_missing(1).all()
        )
        # Under the name of a time, 1, 2, 3 are seconds.
        counts = counts and not names_a_time(names[0])
        return bool(counts or (self._dialect.is_quoted and not has_date(first[0])))

    def _short(self, grid: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        cells = cells_of(grid)[: len(names)]
        widest = int(grid[WIDTH].to_numpy().max(initial=0))
        absent = [name for name in names[widest:] if not is_unnamed(name)]
        expected = min(widest, len(names))
        if absent and grid.height:
            problem = self._describe(grid, f"has {widest} cells, not {len(names)}")
            problem += f", and none for {quoted(absent[0])}"
            if self._dialect.separator == " " and self._options.uneven_rows != "keep":
                raise _split_inside(problem, "a space inside a name")
            self._notes.append(problem)

        is_short = grid[WIDTH] < expected
        if not is_short.any() or self._options.uneven_rows == "keep":
            return grid
        rows = grid.filter(is_short)
        # A logger that loses power stops in the middle of a number.
        is_cut = rows.height == 1 and is_short[-1] and not blank(grid[cells[expected - 1]]).all()
        is_cut = is_cut and not _REMARK.search(names[rows[WIDTH][0]])
        doubtful = rows.filter(
            is_cut | _may_be_shifted(rows, grid.filter(~is_short), cells[:expected])
        )
        if doubtful.is_empty():
            return grid
        problem = self._describe(doubtful, f"has {doubtful[WIDTH][0]} cells, not {expected}")
        problem += ", so its values may be in the wrong columns"
        if not self._skips and not _are_rare(rows, grid):
            raise _question(problem, ["skip", "keep"])
        self._notes.append(f"{problem}: left out (uneven_rows=keep reads them from the left)")
        return grid.filter(~pl.col(LINE).is_in(doubtful[LINE].implode()))

    @property
    def _skips(self) -> bool:
        return "skip" in (self._options.uneven_rows, self._options.unreadable)

    def _describe(self, rows: pl.DataFrame, fault: str) -> str:
        lines = rows[LINE]
        others = ", ".join(map(str, lines[1:4])) + (", ..." if len(lines) > 4 else "")
        more = f" (like {len(lines) - 1:,} more: {others})" if others else ""
        return f"{self._name}, line {lines[0]} {fault}{more}"

    def _all_wide(self, problem: str, row: list[str], answers: list[str]) -> BadInputError:
        separator, line = self._dialect.separator, ",".join(row)
        # Beside decimal points, a comma can only mark thousands.
        number = r"\d{1,3},\d{3}(\.\d+)?" if re.search(r"\d\.\d+(,|$)", line) else r"\d+,\d+"
        if separator == "," and re.search(rf"(^|,)-?{number}(,|$)", line):
            return _split_inside(problem, "a comma inside a number")
        if separator == " ":
            return _split_inside(problem, "a space inside a time")
        return _question(problem, answers)


def _split_inside(problem: str, cause: str) -> BadInputError:
    """No question, since none of its answers is likely to be right."""
    return BadInputError(
        f"{problem}. If the cause is {cause}, save the file with semicolons between its cells. "
        "If the cells do follow the names, set the reading option uneven_rows to 'keep'"
    )


def _question(problem: str, answers: list[str]) -> AmbiguousInputError:
    question = f"{problem}. Keep such rows only if their cells follow the names from the left"
    return AmbiguousInputError(question, "uneven_rows", answers)


def _are_rare(rows: pl.DataFrame, grid: pl.DataFrame) -> bool:
    return rows.height <= max(1, _RARE * grid.height)


def _end_before_surplus(rows: pl.DataFrame, cells: list[str], named: int) -> bool:
    """Whether the named values are set apart from the surplus, by a gap or by being numbers."""
    last, following = (rows[cell].cast(pl.String) for cell in cells[named - 1 : named + 1])
    is_remark = ~following.str.strip_chars().str.contains(NUMBER_OR_TIME).fill_null(False)
    return bool((blank(last) | (_numbers(last).is_not_null() & is_remark)).all())


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    elif not cells.dtype.is_numeric():
        return cells.is_null().cast(pl.Float64).clear(len(cells))
    return cells.cast(pl.Float64, strict=False)


def _may_be_shifted(short: pl.DataFrame, whole: pl.DataFrame, cells: list[str]) -> pl.Series:
    """If a cell is missing in the middle, a row's last value belongs to a later column.

    So that value is held against each column that it could be from, as the whole rows have them.
    """
    whole = whole.gather_every(whole.height // _SAMPLE_ROWS + 1)
    last, number = np.zeros(short.height, np.int64), np.full(short.height, np.nan)
    for at, cell in enumerate(cells):
        filled = ~blank(short[cell]).to_numpy()
        last[filled], number[filled] = at, _numbers(short[cell]).to_numpy()[filled]
    reach = last + len(cells) - short[WIDTH].to_numpy()
    own, later = np.full(short.height, np.inf), np.full(short.height, np.inf)
    for at, cell in enumerate(cells):
        known = _numbers(whole[cell]).drop_nulls().to_numpy()
        known = known[np.isfinite(known)]
        has_words = (~blank(whole[cell])).sum() > 2 * len(known)
        distance = np.where(np.isnan(number) & has_words, 0, np.inf)
        if len(known):
            # The whole rows are only a sample of what a column can hold.
            margin = (known.max() - known.min()) / 4
            outside = np.maximum(known.min() - margin - number, number - known.max() - margin)
            distance = np.fmin(distance, np.maximum(outside, 0))
        own = np.where(last == at, distance, own)
        later = np.where((last < at) & (at <= reach), np.minimum(later, distance), later)
    return pl.Series(np.isfinite(later) & (later <= 3 * own))
