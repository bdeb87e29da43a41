"""Readings that have the same time, where no column tells sensors apart."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fedsense.data.examples import Floats, Indices
from fedsense.data.files.table import Column, Table
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.rows.left_out import name_rows
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.rows.timeline import Timeline
from fedsense.data.times.dates import DAY, SECOND
from fedsense.data.times.twelve_hours import has_twelve_hours
from fedsense.errors import BadInputError


@dataclass(frozen=True)
class _Repeats:
    """Rows whose time an earlier row has, with the same value or with another."""

    copies: Indices
    conflicts: Indices
    times: int


def settle_repeats(
    table: Table,
    timeline: Timeline,
    column: Column,
    groups: Indices | None,
    values: Floats,
    *,
    is_amount: bool,
) -> Floats:
    """A column's `values`, with NaN for those that the owner passes over. Notes or asks first."""
    options = table.options
    if timeline.is_increasing or options.repeats in ("average", "sum"):
        return values
    rows = _readings(timeline, pl.Series(values, nan_to_null=True), groups)
    if options.repeats:
        moment = pl.struct("group", "time")
        kept = (
            moment.is_first_distinct() if options.repeats == "first" else moment.is_last_distinct()
        )
        values = values.copy()
        values[rows.filter(~kept)["row"].to_numpy()] = np.nan
        return values
    if "*" in (options.sheet, *options.where.values()):
        return values
    found, name = _repeats(rows), quoted(column.name)
    if len(found.copies):
        table.notes.append(f"Counted once the copies of {name} at {name_rows(table, found.copies)}")
    if not len(found.conflicts):
        return values
    problem = f"{name} has several readings for one time, at {name_rows(table, found.conflicts)}"
    is_usual = len(found.conflicts) > max(1, found.times / 10)
    if is_amount or (is_usual and not _is_coarse(timeline, found.conflicts)):
        raise _question(timeline, problem, is_amount=is_amount, is_usual=is_usual)
    table.notes.append(f"{problem}. They are averaged, unless the option repeats says otherwise")
    return values


def note_repeats(table: Table, timeline: Timeline) -> list[str]:
    """For a whole table, where no task says which columns matter."""
    if timeline.is_increasing:
        return []
    groups = table.frame[table.long_form[0]].rank("dense").to_numpy() if table.long_form else None
    rows = _repeats(_readings(timeline, pl.zeros(len(timeline.times), eager=True), groups)).copies
    return [f"An earlier row's time is repeated at {name_rows(table, rows)}"] if len(rows) else []


def _readings(timeline: Timeline, values: pl.Series, groups: Indices | None) -> pl.DataFrame:
    rows = pl.DataFrame({"time": timeline.times, "value": values}).with_row_index("row")
    rows = rows.with_columns(group=0 if groups is None else pl.Series(groups))
    if timeline.doubled is not None:
        rows = rows.filter(~timeline.doubled)
    return rows.drop_nulls("value")


def _repeats(rows: pl.DataFrame) -> _Repeats:
    ordered = rows.sort("group", "time", maintain_order=True)
    same = (pl.col("time").diff() == 0) & pl.col("group").eq_missing(pl.col("group").shift())
    is_copy = pl.col("value") == pl.col("value").shift()
    copies, conflicts = (
        ordered.filter(same & own)["row"].sort().to_numpy() for own in (is_copy, ~is_copy)
    )
    return _Repeats(copies, conflicts, rows.height - len(copies) - len(conflicts))


def _is_coarse(timeline: Timeline, rows: Indices) -> bool:
    """Whether readings come faster than a clock that gives only whole seconds or minutes."""
    times = timeline.times
    follows = np.mean(times[rows] == times[rows - 1]) > 0.9
    return bool(follows and (usual_gap(np.sort(times)) or 0) <= 60 * SECOND and (times % DAY).any())


def _question(
    timeline: Timeline, problem: str, *, is_amount: bool, is_usual: bool
) -> BadInputError:
    clock = timeline.clock
    hours = np.unique(clock % DAY // (DAY // 24))
    if is_usual and len(hours) > 6 and 12 in hours and has_twelve_hours(pl.Series(clock)):
        return BadInputError(
            f"{problem}. Its clock repeats, from 1 to 12 twice a day with no AM or PM, and the "
            "order of the rows does not tell which is which. Export it with 24-hour times"
        )
    if not (clock % DAY).any():
        problem += ". If a column gives the time of day, name it and the date with the option time"
    answers = ["average", "sum", "first", "last"] if is_amount else ["average", "first", "last"]
    return AmbiguousInputError(problem, "repeats", answers)
