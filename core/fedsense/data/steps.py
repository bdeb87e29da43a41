"""What a task gets from a file: its value at each step, before gaps are filled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fedsense.data.column_defaults import describe, settled
from fedsense.data.examples import Categories, Indices
from fedsense.data.grid import TimeGrid, Values
from fedsense.data.loading import FORMATS, Request, load_examples
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.task_file import TaskFile


@dataclass(frozen=True, eq=False)
class Steps:
    """`frame` has `time`, any groups, and then the task's columns in its units.

    A time is text in ISO 8601, or seconds since the start of a recording. Without times, it is
    null and `line` says where the row is.
    """

    frame: pl.DataFrame
    # Whatever was assumed or left out, in plain words.
    notes: tuple[str, ...]
    # What each of the task's columns was taken for, in plain words.
    columns: dict[str, str]


def steps_for_task(path: Path, task: TaskFile, options: ReadOptions | None = None) -> Steps:
    """As a participant would get them once the task is published with its reference."""
    data, categories = task.settings.data, None
    if task.reference:
        reference = load_examples(task.reference, data)
        data, categories = settled(data, reference), reference.categories
    return load_steps(path, data, options, categories=categories)


def load_steps(
    path: Path,
    data: DataSettings,
    options: ReadOptions | None = None,
    *,
    categories: Categories | None = None,
) -> Steps:
    """Every step from the first to the last. The arguments are those of `load_examples`."""
    request = Request(Path(path), data, options or data.read, categories, with_targets=False)
    grid = FORMATS.build(data.format).read(request) if data.has_columns else None
    if not isinstance(grid, TimeGrid) or grid.origin is None:
        raise BadInputError(f"a task on {data.format} files has no steps to show")
    grid = grid.with_empty_steps()
    assert grid.origin is not None
    places: dict[str, object] = {"time": _times(grid)}
    if grid.origin.lines is not None:
        places["line"] = grid.origin.lines
    for name, values in grid.origin.groups.items():
        places[data.group if data.group and name == "group" else name] = values.astype(str)
    columns = {
        name: _column(values, grid.categories.get(name))
        for name, values in zip(data.features, grid.features, strict=True)
    }
    if data.target and data.target not in columns:
        columns[data.target] = _column(grid.target, None if data.horizon else grid.labels)
    described = describe(data.model_copy(update={"quantities": grid.quantities}))
    return Steps(pl.DataFrame(places | columns), grid.notes, described)


def _column(values: Values, names: tuple[str, ...] | None) -> pl.Series:
    column = pl.Series(values).fill_nan(None)
    if names is None:
        # Through text, so that 0.3 does not become 0.30000001192.
        return column.cast(pl.String).cast(pl.Float64)
    return pl.Series([*names, "(other)"]).gather(column.cast(pl.Int64))


def _times(grid: TimeGrid) -> pl.Series:
    if grid.times is None or grid.clock is None or grid.origin is None:
        return pl.Series(dtype=pl.String).clear(len(grid.advance))
    if grid.origin.is_elapsed:
        return pl.Series(grid.times / 1e6)
    clock = pl.Series(grid.clock).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
    return clock + _offsets(grid.clock - grid.times) if grid.origin.zone else clock


def _offsets(microseconds: Indices) -> pl.Series:
    minutes, places = np.unique(microseconds // 60_000_000, return_inverse=True)
    written = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes]
    return pl.Series(written).gather(places)
