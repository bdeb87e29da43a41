"""A person's data held against a task, with whatever they still have to say about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fedsense.data.column_defaults import describe
from fedsense.data.faults.expected import Expected
from fedsense.data.inspection import Inspection, inspect, suggest_mapping
from fedsense.data.names import matches
from fedsense.data.plots import Plot, plot_steps
from fedsense.data.problems import DataProblem
from fedsense.data.quantities.inference import IN_WORDS, SUMMED, quantity_of, unit_of
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.units import alternatives
from fedsense.errors import BadInputError
from fedsense.privacy.floor import fewest_examples
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.published import Spec
from fedsense_participant.feeds import read_as_it_stands
from fedsense_participant.training.readings import is_silent_sensor, read_readings
from fedsense_ui import Chart, Line

_MOST_PLOTS = 12


@dataclass(frozen=True)
class Match:
    """One of the task's columns, and the file's column for it."""

    wanted: str
    own: str | None
    unit: str | None
    # What the file's may be in, as an answer and its label, and what the file itself says.
    units: list[tuple[str, str]]
    written_unit: str | None
    # What the task takes it for, in words. Only a plain number is open to correction.
    kind: str | None
    is_number: bool
    is_summed: bool
    # The person's own, as they typed them.
    bounds: tuple[str, str]


@dataclass
class Review:
    # With the suggested columns filled in.
    options: ReadOptions
    needed: int
    inspection: Inspection | None = None
    matches: list[Match] = field(default_factory=list)
    question: AmbiguousInputError | None = None
    error: str | None = None
    windows: int | None = None
    problems: list[DataProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: dict[str, Chart] = field(default_factory=dict)

    @property
    def faults(self) -> set[tuple[str, str | None]]:
        return {(problem.kind, problem.column) for problem in self.problems}


def review(spec: Spec, path: Path, options: ReadOptions) -> Review:
    data, found = spec.settings.data, Review(options, fewest_examples(spec))
    try:
        if data.format == "table" and not is_silent_sensor(path):
            seen = found.inspection = read_as_it_stands(partial(inspect, path), path, options)
            found.options = _with_suggestions(options, seen, data)
            found.matches = _matches(found.options, seen, spec)
            found.notes = seen.notes
            found.plots = _charts(seen.plot, {each.own: each.own for each in found.matches})
        readings = read_readings(spec, path, found.options)
        found.windows, found.problems = readings.windows, readings.problems
        found.notes = list(dict.fromkeys([*found.notes, *readings.notes]))
        if readings.as_read is not None and (plot := plot_steps(readings.as_read, data)):
            found.plots = _charts(plot, {name: _titled(name, data) for name in data.measured})
    except AmbiguousInputError as question:
        found.question = question
    except BadInputError as error:
        found.error = str(error)
    return found


def _charts(plot: Plot, titles: Mapping[Any, str | None]) -> dict[str, Chart]:
    shown = [(name, title) for name, title in titles.items() if title and name in plot.series]
    return {
        title: Chart.of_file(plot.x, [Line(title, plot.series[name])], "Row")
        for name, title in shown[:_MOST_PLOTS]
    }


def _titled(name: str, data: DataSettings) -> str:
    return f"{name}, in {data.units[name]}" if name in data.units else name


def _with_suggestions(options: ReadOptions, found: Inspection, data: DataSettings) -> ReadOptions:
    suggested = suggest_mapping(found, data)
    taken = set(options.columns.values())
    columns = {name: own for name, own in suggested.items() if own and own not in {name, *taken}}
    return options.model_copy(update={"columns": columns | options.columns})


def _matches(options: ReadOptions, found: Inspection, spec: Spec) -> list[Match]:
    data, written = spec.settings.data, {column.name: column.unit for column in found.columns}
    categories = dict.fromkeys(spec.data_schema.categories, IN_WORDS["category"])
    kinds = describe(data) | categories
    result = []
    for name in dict.fromkeys([*data.measured, *filter(None, [data.group])]):
        own = next(iter(matches(options.columns.get(name, name), list(written))), None)
        is_label = name == data.group or (name == data.target and not data.horizon)
        low, _, high = options.keep.get(name, "").partition("..")
        match = Match(
            name,
            own,
            unit_of(data, name),
            _units(name, spec, options),
            written.get(own or ""),
            kind=None if is_label else kinds[name],
            is_number=name not in categories
            and quantity_of(data, name) not in ("angle", "category"),
            is_summed=quantity_of(data, name) in SUMMED or options.quantity(name) in SUMMED,
            bounds=(low, high),
        )
        result.append(match)
    return result


def _units(name: str, spec: Spec, options: ReadOptions) -> list[tuple[str, str]]:
    """Where the task gives no unit, its reference may still show one."""
    stated, summary = unit_of(spec.settings.data, name), spec.data_schema.summary
    unit = Expected.of(name, stated, summary.columns.get(name) if summary else None).unit
    answers = (
        [each if stated else f"{each} to {unit}" for each in alternatives(unit)] if unit else []
    )
    return [(each, each) for each in dict.fromkeys([*answers, options.units.get(name)]) if each]
