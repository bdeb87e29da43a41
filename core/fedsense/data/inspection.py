"""What a file holds, and which of its columns a task wants, for people to check."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fedsense.data.advice import DataProblem, as_dead
from fedsense.data.column_defaults import describe, settled
from fedsense.data.examples import Indices
from fedsense.data.files.sizes import BYTES_PER_CELL
from fedsense.data.files.table import Column, Table
from fedsense.data.loading import load_examples
from fedsense.data.names import key, matches, split_unit, words
from fedsense.data.plots import Plot, plot
from fedsense.data.problems import coarsened, find_problems, summarise
from fedsense.data.quantities.counter_detection import quantity_in_file
from fedsense.data.quantities.error_codes import describe_codes, error_codes
from fedsense.data.questions import NoReadingsError
from fedsense.data.rows.repeats import note_repeats
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.rows.timeline import Timeline, read_timeline, time_headers
from fedsense.data.times.dates import SECOND
from fedsense.limits import LIMITS
from fedsense.spec.data import DataSettings, Quantity, ReadOptions
from fedsense.spec.task_file import TaskFile
from fedsense.wire.records import Record

_SYNONYMS = (
    ("temperature", "temp", "t", "tair", "airtemperature", "temperatur"),
    ("humidity", "hum", "rh", "humid", "relativehumidity"),
    ("pressure", "pres", "press", "baro", "barometer"),
    ("pm2.5", "pm25", "p2", "sdsp2"),
    ("pm10", "pm10.0", "p1", "sdsp1"),
    ("dewpoint", "dewp", "dew"),
    ("rain", "precip", "precipitation", "rainfall"),
    ("windspeed", "wspm", "wspd", "ws"),
    ("consumption", "usage", "load", "demand", "energy"),
)
_MEANING = {word: group[0] for group in _SYNONYMS for word in group}


class ColumnReport(Record):
    name: str
    type: Literal["number", "text", "time", "empty"]
    missing: int
    mean: float | None = None
    unit: str | None = None
    # What it would be taken for, by its name, unit and readings.
    quantity: Quantity | None = None


class Inspection(Record):
    rows: int
    columns: list[ColumnReport]
    start: str | None
    end: str | None
    step_seconds: float | None
    # Whatever was assumed or left out, in plain words.
    notes: list[str]
    # The first rows as they were understood, under the names in `columns`.
    first_rows: list[list[float | str | None]]
    plot: Plot


class Fitness(Record):
    """What a task makes of a file."""

    windows: int
    # What each of the task's columns is taken for, in words.
    quantities: dict[str, str]
    problems: list[DataProblem]
    notes: tuple[str, ...]


def inspect(
    path: Path, options: ReadOptions | None = None, *, first_rows: int = 10, points: int = 400
) -> Inspection:
    table = Table(Path(path), options or ReadOptions())
    # In long form, each quantity becomes a column as long as the whole table.
    size = BYTES_PER_CELL * table.frame.height * len(table.columns)
    subject = f"{table.name}, with {len(table.columns):,} columns (the option where picks fewer),"
    LIMITS.enforce("data_bytes", size, subject)
    headers = time_headers(table)
    timeline = read_timeline(table, headers) if headers else None
    order = np.argsort(timeline.times, kind="stable") if timeline else np.arange(table.frame.height)
    found = [
        _read(table, column, timeline, order)
        for column in table.columns.values()
        if not (column.by and (column.header in headers or not table.cells(column).count()))
    ]
    start = end = step = None
    if timeline:
        start, end = (
            _iso(timeline, at) for at in (timeline.times.argmin(), timeline.times.argmax())
        )
        step = usual_gap(timeline.times[order])
        table.notes += note_repeats(table, timeline)
    numbers = {one.report.name: one.values for one in found if one.report.type == "number"}
    return Inspection(
        rows=table.frame.height,
        columns=[one.report for one in found],
        start=start,
        end=end,
        step_seconds=step / SECOND if step else None,
        notes=table.notes,
        first_rows=[*map(list, zip(*(one.values.head(first_rows) for one in found), strict=True))],
        plot=_plot(numbers, timeline, table.frame.height, points),
    )


def inspect_for_task(path: Path, task: TaskFile, options: ReadOptions) -> Fitness:
    data, reference = task.settings.data, None
    if task.reference:
        reference = load_examples(task.reference, data)
    data = settled(data, reference)
    summary = None if reference is None else coarsened(summarise(reference, data))
    categories = None if reference is None else reference.categories
    try:
        examples = load_examples(path, data, options, categories=categories)
    except NoReadingsError as error:
        return Fitness(windows=0, quantities=describe(data), problems=[as_dead(error)], notes=())
    return Fitness(
        windows=len(examples),
        quantities=describe(data),
        problems=find_problems(examples, data, summary),
        notes=examples.notes,
    )


def suggest_mapping(inspection: Inspection, data: DataSettings) -> dict[str, str | None]:
    """For each of the task's columns, the likeliest of the file's, for its owner to confirm."""
    wanted = [*data.measured, *([data.group] if data.group else [])]
    own = [column.name for column in inspection.columns if column.type != "empty"]
    likeness = {(name, other): _likeness(name, other) for name in wanted for other in own}
    mapping: dict[str, str | None] = dict.fromkeys(wanted)
    for name, other in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[name, other] >= 0.75 and not mapping[name] and other not in mapping.values():
            mapping[name] = other
    return mapping


@dataclass(frozen=True)
class _Found:
    report: ColumnReport
    values: pl.Series


def _read(table: Table, column: Column, timeline: Timeline | None, order: Indices) -> _Found:
    """`order` puts the rows in the order of their times."""
    cells, own = table.cells(column), table.own_rows(column)
    rows = len(cells) if own is None else int(own.sum())
    if cells.dtype.is_temporal() or (timeline and column.header in timeline.headers):
        report = ColumnReport(name=column.name, type="time", missing=rows - cells.count())
        return _Found(report, pl.Series([c if c is None else str(c) for c in cells.head(100)]))
    found = table.numbers(column)
    values = found.values.cast(pl.Float64)
    values = values.set(~(values.abs() < 3e38), None)
    if len(found.unreadable) > values.count():
        text = table.text(column).cast(pl.String)
        missing = rows - text.count()
        report = ColumnReport(name=column.name, type="text", missing=missing, quantity="category")
        return _Found(report, text)
    if len(found.unreadable):
        table.notes.append(table.describe(cells, found.unreadable, "a number"))
    values = _without_error_codes(table, column, found.unit, values, order)
    report = ColumnReport(
        name=column.name,
        type="number" if values.count() else "empty",
        missing=rows - values.count(),
        # NumPy's sum, unlike that of polars, does not depend on the number of threads.
        mean=float(values.drop_nulls().to_numpy().mean()) if values.count() else None,
        unit=found.unit,
        quantity=_quantity(table, column, found.unit, values[order]) if values.count() else None,
    )
    return _Found(report, values)


def _without_error_codes(
    table: Table, column: Column, unit: str | None, values: pl.Series, order: Indices
) -> pl.Series:
    if table.options.missing is not None or not values.count():
        return values
    rows = order[error_codes(values.to_numpy()[order], column.name, unit)]
    if not len(rows):
        return values
    table.notes.append(describe_codes(values.gather(rows).to_numpy(), column.name))
    return values.clone().scatter(rows, None)


def _quantity(table: Table, column: Column, unit: str | None, in_order: pl.Series) -> Quantity:
    if column.header in table.stated.amounts:
        return "amount"
    return quantity_in_file(column.name, unit, in_order.drop_nulls().to_numpy())


def _iso(timeline: Timeline, row: np.intp) -> str:
    return _moment(
        int(timeline.times[row]), int(timeline.clock[row] - timeline.times[row]), timeline
    )


def _moment(time: int, offset: int, timeline: Timeline) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
    if timeline.has_zone:
        return moment.astimezone(timezone(timedelta(microseconds=offset))).isoformat()
    return moment.replace(tzinfo=None).isoformat()


def _plot(numbers: dict[str, pl.Series], timeline: Timeline | None, rows: int, points: int) -> Plot:
    columns = {name: column.to_numpy() for name, column in numbers.items()}
    if timeline is None:
        return plot(columns, np.arange(rows), points, None)
    offset = int(timeline.clock[0] - timeline.times[0])
    return plot(columns, timeline.times, points, lambda time: _moment(time, offset, timeline))


def _likeness(wanted: str, own: str) -> float:
    if matches(wanted, [own]):
        return 2.0 + (wanted == own)
    ours, theirs = _terms(wanted), _terms(own)
    spelling = SequenceMatcher(None, key(wanted), key(own)).ratio()
    if _meaning(wanted) in theirs or _meaning(own) in ours:
        return 1.0 + spelling / 2
    # Names that differ in a digit or an axis are different quantities, however alike they look.
    tags = [{t for t in words(name) if len(t) == 1 or not t.isalpha()} for name in (wanted, own)]
    return spelling if tags[0] == tags[1] else 0.0


def _meaning(name: str) -> str:
    bare = key(split_unit(name)[0])
    return _MEANING.get(bare, bare)


def _terms(name: str) -> set[str]:
    """What the whole name means, and each run of up to three of its words."""
    parts = words(split_unit(name)[0])
    runs = (" ".join(parts[at : at + size]) for at in range(len(parts)) for size in (1, 2, 3))
    return {_meaning(name), *(_meaning(run) for run in runs if len(run) > 1)}
