"""Where a table's rows lie among a task's groups and steps."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fedsense.data.examples import Floats, Indices, Mask, Origin, Provenance
from fedsense.data.files.shapes import VALUE
from fedsense.data.files.sheets import LINE, PART
from fedsense.data.files.table import Column, Table
from fedsense.data.rows.corrections import leave_out_lines
from fedsense.data.rows.left_out import in_spans
from fedsense.data.rows.mixed_sensors import refuse_mixed_sensors
from fedsense.data.rows.resampling import EveryStep, consecutive_steps, held, timed_steps, usual_gap
from fedsense.data.rows.timeline import Timeline, read_timeline, time_headers
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings


class Readings(NamedTuple):
    """In the order of their times."""

    times: Indices
    clock: Indices
    values: Floats

    def take(self, rows: Indices | Mask) -> "Readings":
        return Readings(self.times[rows], self.clock[rows], self.values[rows])


class Rows:
    """`columns` holds the table's column for each of `names`, which are the task's."""

    def __init__(self, table: Table, data: DataSettings, names: list[str]) -> None:
        self.table, self.data = table, data
        group = table.lookup(data.group) if data.group else None
        self.timeline: Timeline | None = None
        if table.options.leave_out and not data.time:
            raise BadInputError(
                "the task reads no times, so leave_out_lines takes leave_out's place"
            )
        gone = leave_out_lines(table)
        if data.time:
            headers = time_headers(table, data.time)
            self.timeline = read_timeline(table, headers, group.header if group else None)
        if table.is_unfolded and len(names) == 1 and not table.has(names[0]):
            self.columns = {names[0]: table.columns[VALUE]}
        else:
            self.columns = {name: table.lookup(name) for name in names}
        self._group_columns = self._grouped_by(group)
        self.groups = self._group_codes()
        if (timeline := self.timeline) is None:
            if gone is not None:
                # No window may cross the lines that are left out.
                self.groups = gone if self.groups is None else self.groups * (gone[-1] + 1) + gone
            self.steps = consecutive_steps(table.frame.height, self.groups)
            return
        if data.calendar and timeline.is_elapsed:
            raise BadInputError(f"{table.name} gives no dates, which the task's calendar needs")
        self.steps = timed_steps(timeline.times, timeline.clock, self.groups, data.step, table.name)
        self._check(timeline)

    @property
    def has_grid(self) -> bool:
        """Whether steps are spans of time. Otherwise each row or distinct time is one."""
        return self.timeline is not None and self.data.step is not None

    @cached_property
    def every_step(self) -> EveryStep:
        assert self.timeline is not None
        return self.steps.every_step(self.timeline.times, self.timeline.clock)

    @cached_property
    def left_out(self) -> Mask:
        """Those of `every_step` that begin or end in a span that the owner has left out."""
        grid, spans = self.every_step, self.table.options.leave_out
        edges = [(grid.times + later, grid.clock + later) for later in (0, self.steps.step - 1)]
        return in_spans(spans, *edges[0]) | in_spans(spans, *edges[1])

    def by_group(self, values: Floats) -> Iterator[Readings]:
        """All rows, also those without a value. A table without times has its row numbers."""
        times = self.timeline.times if self.timeline else np.arange(len(values))
        clock = self.timeline.clock if self.timeline else times
        firsts = self.steps.group_starts()[1:]
        parts = (np.split(self.steps.ordered(own), firsts) for own in (times, clock, values))
        return map(Readings, *parts)

    def distinct(self, readings: Readings, *, adds: bool = False) -> Readings:
        """Those with a value, one for each time. `adds` says that they are amounts."""
        if (absent := np.isnan(readings.values)).any():
            readings = readings.take(~absent)
        times, clock, values = readings
        if (is_new := np.diff(times, prepend=times[:1] - 1) > 0).all():
            return readings
        firsts = np.flatnonzero(is_new)
        counts = np.diff(firsts, append=len(times))
        if adds and self.table.options.repeats == "sum":
            counts[:] = 1
        elif adds and self.timeline and self.timeline.doubled is not None:
            counts[np.isin(times[firsts], self.timeline.times[self.timeline.doubled])] = 1
        return Readings(times[firsts], clock[firsts], np.add.reduceat(values, firsts) / counts)

    def stamps_ends(self, name: str) -> bool:
        """Whether an amount accrued before its row's time. Otherwise it accrued after it."""
        if given := self.table.options.stamps:
            return given == "end"
        says_so = self.timeline is not None and self.timeline.ends
        return says_so or self.columns[name].header in self.table.stated.ends

    def carried(self, name: str, values: Floats) -> Floats:
        """For each of `every_step`, the reading that still holds as it begins."""
        assert self.timeline is not None
        own = self.table.own_rows(self.columns[name])
        rows = np.arange(len(values)) if own is None else own.arg_true().to_numpy()
        grid = self.every_step
        found = held(self.timeline.times[rows], values[rows], grid.times, self.table.options.hold)
        found[[0, -1]] = np.nan
        found[self.left_out] = np.nan
        return found

    def provenance(self, units: dict[str, tuple[str | None, tuple[float, float]]]) -> Provenance:
        table, timeline = self.table, self.timeline
        has_lines = timeline is None and len(table.parts) == 1
        return Provenance(
            table.options,
            lines=table.frame[LINE].to_numpy() if has_lines else None,
            step=self.steps.step,
            is_elapsed=bool(timeline and timeline.is_elapsed),
            units=units,
        )

    def origin(self) -> Origin:
        table, timeline = self.table, self.timeline
        rows = self.steps.first_rows(table.frame.height)
        return Origin(
            groups={
                name: column.cast(pl.String).fill_null("").to_numpy()[rows]
                for name, column in self._group_columns.items()
            },
            lines=None if timeline else table.frame[LINE].to_numpy()[rows],
            step=self.steps.step,
            is_elapsed=bool(timeline and timeline.is_elapsed),
            zone=(table.options.time_zone or "UTC") if timeline and timeline.has_zone else None,
        )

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

    def _check(self, timeline: Timeline) -> None:
        table, steps, times = self.table, self.steps, timeline.times
        used = {*timeline.headers, *(column.header for column in self.columns.values())}
        repeats = steps.firsts is not None and bool((np.diff(steps.ordered(times)) == 0).any())
        for column in {column.by: column for column in self.columns.values()}.values():
            refuse_mixed_sensors(table, column, times, repeats, used, self.groups)
        if table.options.hold and (self.groups is not None or not self.data.step):
            raise BadInputError("the reading option hold needs a task with a step and no group")

    def refuse_sparse(self) -> None:
        """A forecast needs readings in consecutive steps."""
        advance, options = self.steps.advance, self.table.options
        is_filled = options.hold or "zero" in options.gaps.values()
        if self.timeline is None or is_filled or not self.data.horizon or len(advance) <= 10:
            return
        if not (advance == 1).any() and (gap := usual_gap(np.sort(self.timeline.times))):
            raise too_sparse(self.table.name, gap, self.steps.step)


def too_sparse(subject: str, gap: int, step: int) -> BadInputError:
    return BadInputError(
        f"{subject} has a reading every {timedelta(microseconds=gap)}, and the task needs one "
        f"every {timedelta(microseconds=step)}"
    )
