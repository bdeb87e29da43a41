"""Holds one site's readings, sound and then with each fault, against another site's reference."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from fedsense.data.advice import DataProblem, as_dead, as_problem
from fedsense.data.column_defaults import settled
from fedsense.data.loading import load_examples
from fedsense.data.problems import coarsened, find_problems, summarise
from fedsense.data.questions import AmbiguousInputError, NoReadingsError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense_benchmarks.sensor_faults.columns import Column, Hours, Source, read_sites
from fedsense_benchmarks.sensor_faults.faults import STUCK, Fault, faults_of

_REFERENCE_DAYS, _FILE_DAYS = (30, 365), (3, 30, 365)
# As shares of a file, which must have a month of readings to get one of the last two.
_PLACES = {"throughout": (0, 1), "spell": (0.4, 0.65), "to the end": (0.7, 1)}


@dataclass(frozen=True)
class Outcome:
    column: str
    # Both None for sound readings.
    fault: str | None
    place: str | None
    is_warned: bool
    # For sound readings, whether nothing but a stuck sensor is named, which real files do have.
    is_named: bool
    # Whether the first remedy, if any, left no warning, and 99% of what it kept is right.
    is_mended: bool | None = None
    # Of the worse end of the fault, where the warning gives dates.
    hours_off: float | None = None


class Task:
    """One column's, with the summary that it would publish."""

    def __init__(self, path: Path, column: Column, reference: Hours, *, has_unit: bool) -> None:
        self._path, self._name = path, column.name
        units = {column.name: column.unit} if has_unit and column.unit else {}
        names = {"time": "time", "features": [column.name], "target": column.name}
        data = DataSettings.parse(names | {"step": "1h", "units": units, "max_gap": 0})
        self._write(reference)
        examples = load_examples(path, data)
        self._data = settled(data, examples)
        self._summary = coarsened(summarise(examples, self._data))

    def check(self, own: Hours, options: ReadOptions) -> tuple[list[DataProblem], np.ndarray]:
        """The warnings or the question, and what the task gets for each of the file's hours."""
        self._write(own)
        read = np.full(len(own.values), np.nan)
        try:
            examples = load_examples(self._path, self._data, options)
        except AmbiguousInputError as question:
            return [as_problem(question)], read
        except NoReadingsError as error:
            return [as_dead(error)], read
        assert examples.provenance is not None
        assert examples.provenance.clock is not None
        hours = examples.provenance.clock.astype("datetime64[us]").astype("datetime64[h]")
        read[(hours - own.start).astype(np.int64)] = examples.readings[:, 0]
        return find_problems(examples, self._data, self._summary), read

    def _write(self, hours: Hours) -> None:
        times = (hours.start + np.arange(len(hours.values))).astype("datetime64[us]")
        table = pl.DataFrame({"time": times, self._name: hours.values.astype(np.float32)})
        table.fill_nan(None).write_csv(self._path, datetime_format="%Y-%m-%d %H:%M")


def run_trials(data: Path, sources: Sequence[Source], draws: int, seed: int) -> Iterator[Outcome]:
    """Each draw of each length is read sound. The first draws also get each fault."""
    rng = np.random.default_rng(seed)
    with TemporaryDirectory(prefix="fedsense-bench-") as folder:
        for source, column in ((each, column) for each in sources for column in each.columns):
            sites, label = read_sites(data, source, column), f"{source.folder} {column.name}"
            for draw, long, days in product(range(draws), _REFERENCE_DAYS, _FILE_DAYS):
                first, second = rng.choice(len(sites), 2, replace=len(sites) == 1)
                reference, own = _draw(sites[first], long, rng), _draw(sites[second], days, rng)
                task = Task(Path(folder, "readings.csv"), column, reference, has_unit=not draw % 2)
                problems, _ = task.check(own, ReadOptions())
                is_only_stuck = all(re.search(STUCK.words, each.message) for each in problems)
                yield Outcome(label, None, None, bool(problems), is_only_stuck)
                places = list(_PLACES)[: 1 if days < 30 else None]
                if not problems and draw < draws / 5:
                    for fault, place in product(faults_of(column), places):
                        yield _with_fault(task, own, label, fault, place)


def figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    sound = [each for each in outcomes if each.fault is None]
    faulty = [each for each in outcomes if each.fault]
    groups: dict[str, list[Outcome]] = {"all faults": faulty}
    for each in faulty:
        groups.setdefault(f"{each.fault}", []).append(each)
    groups |= {place: [each for each in faulty if each.place == place] for place in _PLACES}
    untouched = {
        "files": len(sound),
        "warned_of_a_stuck_sensor": sum(each.is_warned and each.is_named for each in sound),
        "warned_of_more": sum(not each.is_named for each in sound),
    }
    return {"untouched": untouched} | {name: _shares(group) for name, group in groups.items()}


def _shares(group: list[Outcome]) -> dict[str, float]:
    shares: dict[str, list[bool]] = {
        "warned": [each.is_warned for each in group],
        "named": [each.is_named for each in group],
        "mended": [each.is_mended for each in group if each.is_mended is not None],
        "dates_within_a_day": [it.hours_off <= 24 for it in group if it.hours_off is not None],
    }
    return {"files": len(group)} | {key: float(np.mean(own)) for key, own in shares.items() if own}


def _draw(site: Hours, days: int, rng: np.random.Generator) -> Hours:
    """The fullest of a few, since a long outage is rightly warned of."""
    length = min(days * 24, len(site.values))
    parts = [site.part(at, length) for at in rng.integers(len(site.values) - length + 1, size=8)]
    return min(parts, key=lambda part: max(np.isnan(part.values).mean(), 0.1))


def _with_fault(task: Task, sound: Hours, label: str, fault: Fault, place: str) -> Outcome:
    first, end = (round(share * len(sound.values)) for share in _PLACES[place])
    values = sound.values.copy()
    if np.isfinite(values[first:end]).any():
        values[first:end] = fault.apply(values[first:end])
    problems, _ = task.check(own := Hours(sound.start, values), ReadOptions())
    named = [each for each in problems if re.search(fault.words, each.message)]
    is_mended, hours_off = None, None
    if named and named[0].remedies:
        left, read = task.check(own, named[0].remedies[0].applied_to(ReadOptions()))
        is_right = np.isclose(read, sound.values, rtol=0.01, atol=np.nanstd(sound.values) / 100)
        is_mended = not left and bool(is_right[np.isfinite(read + sound.values)].mean() > 0.99)
    if named and place != "throughout":
        told = [np.datetime64(f"{at}") for it in named[0].spans for at in (it.start, it.end)]
        # A span's last day or minute counts whole.
        ends = np.array([told[0], told[-1] + 1] if told else [sound.start] * 2, "datetime64[h]")
        hours_off = float(np.abs((ends - sound.start).astype(int) - [first, end]).max())
    return Outcome(label, fault.name, place, bool(problems), bool(named), is_mended, hours_off)
