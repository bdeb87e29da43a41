"""A person's data held against a task, with whatever they still have to say about it."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fedsense.data.inspection import Inspection, inspect, suggest_mapping
from fedsense.data.names import matches, split_unit
from fedsense.data.problems import DataProblem
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.units import conversion
from fedsense.errors import BadInputError
from fedsense.privacy.floor import fewest_examples
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.published import Spec
from fedsense_participant.feeds import read_as_it_stands
from fedsense_participant.training.readings import is_silent_sensor, read_readings
from fedsense_ui import Chart, Line

_COMMON_UNITS = (
    *("°C", "°F", "K", "Pa", "hPa", "kPa", "inHg", "mmHg", "W", "kW", "MW", "Wh", "kWh", "MWh"),
    *("m/s", "km/h", "mph", "knot", "mm", "cm", "m", "in", "µg/m³", "mg/m³", "ppm", "ppb", "%"),
    *("m/s²", "g", "rad/s", "deg/s", "L", "m³", "gal"),
)
_MOST_PLOTS = 12


@dataclass(frozen=True)
class Match:
    """One of the task's columns, and the file's column for it."""

    wanted: str
    own: str | None
    unit: str | None
    # What the file's may be in, and what the file itself says.
    units: list[str]
    written_unit: str | None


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

    @property
    def faults(self) -> set[tuple[str, str | None]]:
        return {(problem.kind, problem.column) for problem in self.problems}

    @property
    def plots(self) -> dict[str, Chart]:
        if self.inspection is None:
            return {}
        plot = self.inspection.plot
        shown = [match.own for match in self.matches if match.own in plot.series][:_MOST_PLOTS]
        return {
            name: Chart.of_file(plot.x, [Line(name, plot.series[name])], "Row")
            for name in shown
            if name
        }


def review(spec: Spec, path: Path, options: ReadOptions) -> Review:
    data, found = spec.settings.data, Review(options, fewest_examples(spec))
    try:
        if data.format == "table" and not is_silent_sensor(path):
            found.inspection = read_as_it_stands(partial(inspect, path), path, options)
            found.options = _with_suggestions(options, found.inspection, data)
            found.matches = _matches(found.options, found.inspection, data)
        readings = read_readings(spec, path, found.options)
        found.windows, found.problems = readings.windows, readings.problems
    except AmbiguousInputError as question:
        found.question = question
    except BadInputError as error:
        found.error = str(error)
    return found


def _with_suggestions(options: ReadOptions, found: Inspection, data: DataSettings) -> ReadOptions:
    suggested = suggest_mapping(found, data)
    taken = set(options.columns.values())
    columns = {name: own for name, own in suggested.items() if own and own not in {name, *taken}}
    return options.model_copy(update={"columns": columns | options.columns})


def _matches(options: ReadOptions, found: Inspection, data: DataSettings) -> list[Match]:
    written = {column.name: column.unit for column in found.columns}
    result = []
    for name in dict.fromkeys([*data.measured, *filter(None, [data.group])]):
        own = next(iter(matches(options.columns.get(name, name), list(written))), None)
        unit = data.units.get(name, split_unit(name)[1])
        units = [each for each in _COMMON_UNITS if unit and conversion(each, unit, data.step)]
        units = list(dict.fromkeys(filter(None, [unit, *units, options.units.get(name)])))
        result.append(Match(name, own, unit, units, written.get(own or "")))
    return result
