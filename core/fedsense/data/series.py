"""The `table` format: a task's columns from a person's table, in its units and on its grid."""

from abc import abstractmethod
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from fedsense.data.dates import SECOND
from fedsense.data.examples import Indices, Origin
from fedsense.data.grid import TimeGrid, Values
from fedsense.data.loading import Request
from fedsense.data.mixed_sensors import refuse_mixed_sensors
from fedsense.data.names import split_unit
from fedsense.data.numbers import Numbers
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.resampling import Resampler, consecutive_steps, held, timed_steps, usual_gap
from fedsense.data.shapes import VALUE
from fedsense.data.sheets import LINE, PART, Sheet
from fedsense.data.table import Column, Table
from fedsense.data.timeline import Timeline, read_timeline, time_headers
from fedsense.data.units import conversion
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.wire.records import Record, suggest

_MOST_CATEGORIES = 256


class TableReader(Record):
    def _table(self, request: Request) -> Table:
        return Table(request.path, request.options)

    def read(self, request: Request) -> TimeGrid:
        path, data, categories = request.path, request.data, request.categories
        if not data.features or not data.target:
            raise BadInputError("a task on tables needs data.features and data.target")
        _check_names(request.options, data)
        table = self._table(request)
        unlabelled = not request.with_targets and not data.horizon and not table.has(data.target)
        series = _Series(
            table, data, [n for n in data.measured if n != data.target or not unlabelled]
        )

        known = {name: values for name, values in data.categories.items() if values}
        known |= categories or {}
        values: dict[str, Values] = {}
        for name in data.features:
            is_category = name in known or name in data.categories
            if is_category or (categories is None and series.is_text(name)):
                values[name], known[name] = series.codes(name, known.get(name, ()))
                if len(known[name]) > _MOST_CATEGORIES:
                    raise BadInputError(
                        f"{path}: {quoted(name)} holds text with {len(known[name]):,} different "
                        f"values, and a category may have {_MOST_CATEGORIES}"
                    )
            else:
                values[name] = series.numbers(name)

        steps = series.steps
        labels: tuple[str, ...] = ()
        if data.horizon:
            is_feature = data.target in values and data.target not in known
            target = values[data.target] if is_feature else series.numbers(data.target)
        elif unlabelled:
            target = np.full(len(steps.advance), np.nan, dtype=np.float32)
        else:
            target, labels = series.codes(data.target, (), data.labels)
        features = {name: known[name] for name in data.features if name in known}
        return TimeGrid(
            data, features, labels, steps.advance, [*values.values()], target,
            steps.times, steps.clock, steps.step, None if request.with_targets else series.origin(),
            tuple(dict.fromkeys(table.notes)),
        )  # fmt: skip


class FrameReader(TableReader):
    """For plug-ins: parse a file, and get the names, units, steps and windows of any table."""

    @abstractmethod
    def frame(self, path: Path) -> pl.DataFrame: ...

    def _table(self, request: Request) -> Table:
        path = request.path
        try:
            frame = self.frame(path)
        except (OSError, ValueError) as error:
            raise BadInputError(f"cannot read {path} as {request.data.format}: {error}") from None
        return Table(path, request.options, [Sheet(path.name, frame)])


class _Series:
    """The task's columns in one table, each brought to one value for each step."""

    def __init__(self, table: Table, data: DataSettings, names: list[str]) -> None:
        self.table, self.data = table, data
        group = table.lookup(data.group) if data.group else None
        self.timeline: Timeline | None = None
        if data.time:
            headers = time_headers(table, data.time)
            self.timeline = read_timeline(table, headers, group.header if group else None)
        if table.is_unfolded and len(names) == 1 and not table.has(names[0]):
            self.columns = {names[0]: table.columns[VALUE]}
        else:
            self.columns = {name: table.lookup(name) for name in names}
        self._parsed: dict[str, Numbers] = {}
        self._conversions: dict[str, tuple[str | None, tuple[float, float]]] = {}
        self._group_columns = self._grouped_by(group)
        self._groups = self._group_codes()
        self.steps = self._steps(group)

    def origin(self) -> Origin:
        table, timeline = self.table, self.timeline
        rows = self.steps.first_rows(table.frame.height + self._padding)
        unit, conversion = self._conversions.get(self.data.target or "", (None, (1.0, 0.0)))
        return Origin(
            groups={
                name: column.cast(pl.String).fill_null("").to_numpy()[rows]
                for name, column in self._group_columns.items()
            },
            lines=None if timeline else table.frame[LINE].to_numpy()[rows],
            step=self.steps.step,
            is_elapsed=bool(timeline and timeline.is_elapsed),
            zone=(table.options.time_zone or "UTC") if timeline and timeline.has_zone else None,
            unit=unit,
            conversion=conversion,
        )

    def is_text(self, name: str) -> bool:
        found = self._parse(name)
        return len(found.unreadable) > found.values.count()

    def codes(
        self, name: str, known: tuple[str, ...], spellings: tuple[str, ...] = ()
    ) -> tuple[Values, tuple[str, ...]]:
        """Places in the list of values: `known`, or else the column's own. Others come last."""
        text = self.table.text(self.columns[name], known or spellings)
        assert isinstance(text.dtype, pl.Enum)
        own = tuple(text.dtype.categories)
        codes = text.to_physical().cast(pl.Float32)
        if known and own:
            places = [known.index(value) if value in known else len(known) for value in own]
            codes = pl.Series(places, dtype=pl.Float32).gather(text.to_physical())
        return self._held(name, codes.to_numpy(), self.steps.last), known or own

    def numbers(self, name: str) -> Values:
        column, found = self.columns[name], self._parse(name)
        self.table.refuse_or_skip(self.table.cells(column), found.unreadable, "a number")
        if not found.values.count():
            raise BadInputError(f"{self.table.name} has no readings in {quoted(column.name)}")
        is_counter = name in self.table.options.counters
        # A meter's total needs more digits than the amounts between its readings.
        raw = found.values.cast(pl.Float64 if is_counter else pl.Float32).to_numpy()
        if np.isinf(raw).any():
            raw = np.where(np.isinf(raw), np.nan, raw)
        step = self.steps.step / SECOND or self.data.step
        if is_counter:
            totals = self._held(name, raw, self.steps.last)
            rises = np.diff(totals, prepend=np.nan)
            # A fall is a reset, and a rise across a gap belongs to no one step.
            values = np.where((self.steps.advance == 1) & (rises >= 0), rises, np.nan)
            return self._converted(name, values.astype(np.float32), found.unit, step)
        values = self._held(name, raw, self.steps.mean)
        return self._converted(name, values, found.unit, None)

    def _converted(
        self, name: str, values: Values, unit: str | None, seconds: float | None
    ) -> Values:
        """In the task's unit. `seconds` is the time that each value covers, if not one row's."""
        have = self.table.options.units.get(name, unit)
        want = self.data.units.get(name, split_unit(name)[1])
        if name in self.table.options.units and not want:
            raise BadInputError(f"cannot convert {quoted(name)}: the task gives no unit for it")
        self._conversions[name] = (have or want, (1.0, 0.0))
        differ = have and want and have != want
        if not differ and name not in self.data.totals:
            return values
        seconds = seconds or self._interval(name)
        found = conversion(have, want, seconds) if have and want else (1.0, 0.0)
        if found is None:
            question = f"{self.table.name}: cannot convert {quoted(name)} from {have} to {want}"
            raise AmbiguousInputError(question, f"units.{name}", [str(want)])
        self._conversions[name] = (have or want, found)
        factor, shift = found
        if name in self.data.totals and seconds and self.steps.step:
            factor *= self.steps.step / SECOND / seconds
        return (values.astype(np.float64) * factor + shift).astype(np.float32)

    def _interval(self, name: str) -> float | None:
        """The usual seconds between a column's own readings."""
        if self.timeline is None:
            return self.data.step
        times = self.timeline.times[self._parse(name).values.is_not_null().to_numpy()]
        gap = usual_gap(np.sort(times))
        return gap / SECOND if gap else None

    def _parse(self, name: str) -> Numbers:
        if name not in self._parsed:
            self._parsed[name] = self.table.numbers(self.columns[name])
        return self._parsed[name]

    def _held(self, name: str, values: Values, gather: Callable[[Values], Values]) -> Values:
        """One value for each step, where a step without a report keeps the last one."""
        hold, steps = self.table.options.hold, self.steps
        if not hold or self.timeline is None or steps.times is None:
            return gather(values)
        own = self.table.own_rows(self.columns[name])
        rows = np.arange(len(values)) if own is None else own.arg_true().to_numpy()
        carried = held(self.timeline.times[rows], values[rows], steps.times, hold)
        padding = np.full(self._padding, np.nan, dtype=values.dtype)
        found = gather(np.concatenate([values, padding]))
        return np.where(np.isnan(found), carried, found)

    def _grouped_by(self, group: Column | None) -> dict[str, pl.Series]:
        """Recordings that each start their own clock are groups too."""
        columns = {"group": self.table.text(group)} if group else {}
        restarts = self.timeline is None or self.timeline.is_elapsed
        side_by_side = any(column.by == PART for column in self.columns.values())
        if len(self.table.parts) > 1 and restarts and not side_by_side:
            columns["file"] = self.table.frame[PART]
        return columns

    def _group_codes(self) -> Indices | None:
        codes = None
        for column in self._group_columns.values():
            own = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            codes = own if codes is None else (codes << 32) + own
        return codes

    def _steps(self, group: Column | None) -> Resampler:
        table, data, timeline = self.table, self.data, self.timeline
        self._padding = 0
        if timeline is None:
            return consecutive_steps(table.frame.height, self._groups)
        if data.calendar and timeline.is_elapsed:
            raise BadInputError(f"{table.name} gives no dates, which the task's calendar needs")
        times, clock = timeline.times, timeline.clock
        steps = timed_steps(times, clock, self._groups, data.step, table.name)
        if self._groups is None:
            used = {*timeline.headers, *(column.header for column in self.columns.values())}
            repeats = steps.firsts is not None and bool((np.diff(np.sort(times)) == 0).any())
            for column in {column.by: column for column in self.columns.values()}.values():
                refuse_mixed_sensors(table, column, times, repeats, used)
        if table.options.hold:
            if self._groups is not None or not data.step:
                raise BadInputError("the reading option hold needs a task with a step and no group")
            ticks = np.arange(times.min(), times.max(), steps.step)
            self._padding = len(ticks)
            ticks_clock = ticks + held(times, clock - times, ticks, None)
            times, clock = np.concatenate([times, ticks]), np.concatenate([clock, ticks_clock])
            return timed_steps(times, clock, None, data.step, table.name)
        sparse = len(steps.advance) > 10 and not (steps.advance == 1).any()
        if sparse and data.horizon and (gap := usual_gap(np.sort(times))):
            raise BadInputError(
                f"{table.name} has a reading every {timedelta(microseconds=gap)}, and the "
                f"task needs one every {timedelta(microseconds=steps.step)}"
            )
        return steps


def _check_names(options: ReadOptions, data: DataSettings) -> None:
    known = [*data.measured, *data.time, *([data.group] if data.group else [])]
    for option in ("columns", "units", "counters"):
        for name in getattr(options, option):
            if name not in known:
                problem = f"the task has no column {quoted(name)}{suggest(name, known)}"
                raise BadInputError(f"reading option {option}: {problem}")
