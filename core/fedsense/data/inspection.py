"""What a file holds, and which of its columns a task wants, for people to check."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fedsense.data.dates import SECOND
from fedsense.data.loading import load_examples
from fedsense.data.names import key, matches, split_unit, words
from fedsense.data.problems import DataProblem, find_problems, summarise
from fedsense.data.resampling import usual_gap
from fedsense.data.table import Column, Table
from fedsense.data.timeline import Timeline, doubled_hours, read_timeline, time_headers
from fedsense.spec.data import DataSettings, ReadOptions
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


class Plot(Record):
    """Means over equal spans. `x` is each span's start: a time, or else a row's number."""

    x: list[str] | list[int]
    series: dict[str, list[float | None]]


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


def inspect(
    path: Path, options: ReadOptions | None = None, *, first_rows: int = 10, points: int = 400
) -> Inspection:
    table = Table(Path(path), options or ReadOptions())
    headers = time_headers(table)
    timeline = read_timeline(table, headers) if headers else None
    found = [
        _read(table, column, timeline)
        for column in table.columns.values()
        if not (column.by and (column.header in headers or not table.cells(column).count()))
    ]
    start = end = step = None
    if timeline:
        start, end = (
            _iso(timeline, at) for at in (timeline.times.argmin(), timeline.times.argmax())
        )
        step = usual_gap(np.sort(timeline.times, kind="stable"))
        table.notes += doubled_hours(timeline)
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


def inspect_for_task(
    path: Path, task: TaskFile, options: ReadOptions
) -> tuple[int, list[DataProblem]]:
    """How many usable windows the task gets from a file, and what looks wrong with its sensor."""
    settings = task.settings.data
    categories = summary = None
    if task.reference:
        reference = load_examples(task.reference, settings)
        categories, summary = reference.categories, summarise(reference, settings)
    examples = load_examples(path, settings, options, categories=categories)
    return len(examples), find_problems(examples, settings, summary)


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


def _read(table: Table, column: Column, timeline: Timeline | None) -> _Found:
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
        return _Found(
            ColumnReport(name=column.name, type="text", missing=rows - text.count()), text
        )
    if len(found.unreadable):
        table.notes.append(table.describe(cells, found.unreadable, "a number"))
    report = ColumnReport(
        name=column.name,
        type="number" if values.count() else "empty",
        missing=rows - values.count(),
        # NumPy's sum, unlike that of polars, does not depend on the number of threads.
        mean=float(values.drop_nulls().to_numpy().mean()) if values.count() else None,
        unit=found.unit,
    )
    return _Found(report, values)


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
    places = np.arange(rows) if timeline is None else timeline.times
    first = int(places.min())
    width = (int(places.max()) - first) // min(points, rows) + 1
    spans = (places - first) // width
    series: dict[str, list[float | None]] = {}
    for name, column in numbers.items():
        present = column.is_not_null().to_numpy()
        with np.errstate(invalid="ignore"):
            means = np.bincount(spans, column.fill_null(0).to_numpy()) / np.bincount(spans, present)
        series[name] = [None if math.isnan(mean) else float(f"{mean:.6g}") for mean in means]
    starts = [first + span * width for span in range(int(spans.max()) + 1)]
    if timeline is None:
        return Plot(x=starts, series=series)
    offset = int(timeline.clock[0] - timeline.times[0])
    return Plot(x=[_moment(start, offset, timeline) for start in starts], series=series)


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
