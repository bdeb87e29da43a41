"""The `table` format: a task's columns from a person's table, in its units and on its grid."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from fedsense.data.examples import Categories, Floats
from fedsense.data.files.numbers import is_placeholder
from fedsense.data.files.sheets import Sheet
from fedsense.data.files.table import Table
from fedsense.data.grid import TimeGrid, Values
from fedsense.data.loading import Request
from fedsense.data.quantities.angles import circular_mean
from fedsense.data.quantities.directions import compass_degrees
from fedsense.data.quantities.inference import (
    IN_WORDS,
    infer_quantity,
    quantity_of,
    turn_in,
    unit_of,
)
from fedsense.data.quantities.sources import Source, interval, source_of
from fedsense.data.quantities.totals import Totaller
from fedsense.data.questions import quoted
from fedsense.data.rows.corrections import within_bounds
from fedsense.data.rows.placement import Rows
from fedsense.data.units import dimension
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, Quantity, ReadOptions
from fedsense.wire.records import Record, suggest

_MOST_CATEGORIES = 256
_OPTIONS_BY_NAME = ("columns", "units", "counters", "quantities", "gaps", "scale", "codes", "keep")


class TableReader(Record):
    def _table(self, request: Request) -> Table:
        return Table(request.path, request.options)

    def read(self, request: Request) -> TimeGrid:
        data = request.data
        if not data.features or not data.target:
            raise BadInputError("a task on tables needs data.features and data.target")
        _check_names(request.options, data)
        table = self._table(request)
        unlabelled = not request.with_targets and not data.horizon and not table.has(data.target)
        names = [name for name in data.measured if name != data.target or not unlabelled]
        series = _Series(Rows(table, data, names), request.categories)
        return series.grid(data.target, with_origin=not request.with_targets)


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

    def __init__(self, rows: Rows, categories: Categories | None) -> None:
        self.rows, self.table, self.data = rows, rows.table, rows.data
        data = rows.data
        # The reference settles whatever the task leaves open.
        self._is_reference = categories is None
        self._known = {name: own for name, own in data.categories.items() if own}
        self._known |= categories or {}
        self._parse = cache(lambda name: rows.table.numbers(rows.columns[name]))
        self.quantities = {name: self._quantity(name) for name in rows.columns}
        self.sources = {
            name: source_of(rows, name, self._parse(name), quantity)
            for name, quantity in self.quantities.items()
            if quantity != "category" or (name == data.target and data.horizon)
        }
        rows.refuse_sparse()
        # Amounts and held readings reach into steps that have no row.
        is_totalled = any(source.form != "level" for source in self.sources.values())
        self._on_every_step = rows.has_grid and bool(is_totalled or self.table.options.hold)

    def grid(self, target: str, *, with_origin: bool) -> TimeGrid:
        data, rows = self.data, self.rows
        steps = rows.every_step if self._on_every_step else rows.steps
        numbers = {name: self._numbers(name, source) for name, source in self.sources.items()}
        coded = {
            name: self._feature_codes(name)
            for name in data.features
            if self.quantities[name] == "category"
        }
        outcome = numbers.get(target, np.full(len(steps.advance), np.nan, np.float32))
        labels: tuple[str, ...] = ()
        if not data.horizon and target in rows.columns:
            outcome, labels = self._codes(target, (), data.labels)
        origin = rows.origin() if with_origin else None
        if origin and (source := self.sources.get(target)):
            (factor, shift), scale = (
                self._as_in_file(source),
                self.table.options.scale.get(target, 1),
            )
            unit = source.unit if scale == 1 else None
            origin = replace(origin, unit=unit, conversion=(factor * scale, shift))
        if origin and self._on_every_step:
            origin = origin.take(rows.every_step.nearest)
        grid = TimeGrid(
            data,
            {name: known for name, (_, known) in coded.items()},
            labels,
            steps.advance,
            [coded[name][0] if name in coded else numbers[name] for name in data.features],
            outcome,
            steps.times,
            steps.clock,
            rows.steps.step,
            origin,
            tuple(dict.fromkeys(self.table.notes)),
            self.quantities,
            {name: unit for name in self.sources if (unit := self._unit_for_task(name))},
            rows.provenance(
                {name: (own.unit, self._as_in_file(own)) for name, own in self.sources.items()}
            ),
        )
        return grid.without_empty(~rows.every_step.has_rows) if self._on_every_step else grid

    def _quantity(self, name: str) -> Quantity:
        data, column = self.data, self.rows.columns[name]
        if name in self._known or data.stated(name) == "category":
            return "category"
        found = self._parse(name)
        is_text = len(found.unreadable) > found.values.count()
        is_text = is_text and not is_placeholder(self.table.cells(column), found.unreadable)
        is_forecast = name == data.target and data.horizon
        if is_text and self._is_reference and not is_forecast and not data.stated(name):
            return "category"
        quantity = quantity_of(data, name)
        if data.stated(name):
            return quantity
        if self._is_reference:
            unit = unit_of(data, name) or self.table.options.units.get(name, found.unit)
            quantity = infer_quantity(name, unit)
            if quantity == "level" and not unit_of(data, name):
                is_compass = is_text and compass_degrees(self.table.text(column)) is not None
                quantity = "angle" if is_compass else infer_quantity(column.name, unit)
                quantity = "amount" if column.header in self.table.stated.amounts else quantity
        if quantity != "level":
            self.table.notes.append(
                f"Took {name} for {IN_WORDS[quantity]}. If it is not, set data.quantities"
            )
        return quantity

    def _unit_for_task(self, name: str) -> str | None:
        """The unit that the steps are in, if the task gives none and they are in the file's."""
        source = self.sources[name]
        is_unchanged = source.factor == 1 and source.form != "rate"
        return source.unit if is_unchanged and dimension(source.unit) else None

    def _feature_codes(self, name: str) -> tuple[Values, tuple[str, ...]]:
        codes, known = self._codes(name, self._known.get(name, ()))
        if len(known) > _MOST_CATEGORIES:
            raise BadInputError(
                f"{self.table.name}: {quoted(name)} holds text with {len(known):,} different "
                f"values, and a category may have {_MOST_CATEGORIES}"
            )
        return codes, known

    def _codes(
        self, name: str, known: tuple[str, ...], spellings: tuple[str, ...] = ()
    ) -> tuple[Values, tuple[str, ...]]:
        """Places in the list of values: `known`, or else the column's own. Others come last."""
        text = self.table.text(self.rows.columns[name], known or spellings)
        assert isinstance(text.dtype, pl.Enum)
        own = tuple(text.dtype.categories)
        codes = text.to_physical().cast(pl.Float32)
        if known and own:
            places = [known.index(value) if value in known else len(known) for value in own]
            codes = pl.Series(places, dtype=pl.Float32).gather(text.to_physical())
        values = codes.to_numpy()
        return self._held(name, values, self.rows.steps.last(values)), known or own

    def _numbers(self, name: str, source: Source) -> Values:
        steps, values = self.rows.steps, source.values
        if source.form != "level":
            found = within_bounds(self.table, name, self._totals(name, source) * source.factor)
        elif self.quantities[name] == "angle":
            turn, values = turn_in(unit_of(self.data, name)), values * source.factor
            found = self._held(name, values % turn, circular_mean(values, turn, steps.mean))
        else:
            values = within_bounds(self.table, name, values, source.factor, source.shift)
            found = self._held(name, values, steps.mean(values))
            if (source.factor, source.shift) != (1, 0):
                found = found.astype(np.float64) * source.factor + source.shift
        with np.errstate(over="ignore"):
            found = found.astype(np.float32, copy=False)
        if np.isinf(found).any():
            found = np.where(np.isinf(found), np.nan, found)
        bounds = self.data.bounds.get(name)
        if bounds and (outside := np.sum((found < bounds.span[0]) | (found > bounds.span[1]))):
            self.table.notes.append(
                f"{name} is outside the task's bounds ({bounds}) in {outside:,} of its steps. "
                "Those are kept, but no forecast leaves the bounds"
            )
        return found

    def _totals(self, name: str, source: Source) -> Floats:
        rows = self.rows
        totaller = Totaller(rows, name, source)
        if rows.has_grid:
            return totaller.by_step()
        is_counter = source.form == "counter"
        found = totaller.by_row() if is_counter else rows.steps.mean(source.values)
        seconds = interval(rows, source.values) or np.nan
        if source.form == "rate":
            return found * seconds
        return found / seconds if source.per_second else found

    def _as_in_file(self, source: Source) -> tuple[float, float]:
        """The factor and shift that take a forecast in the file's unit to one in the task's."""
        seconds = self.rows.steps.step / 1e6 or self.data.step or 1
        if source.per_second and source.form == "amount":
            seconds = interval(self.rows, source.values) or seconds
        if source.form == "rate":
            return source.factor * (1 if source.per_second else seconds), 0.0
        return source.factor / (seconds if source.per_second else 1), source.shift

    def _held(self, name: str, values: Floats, gathered: Floats) -> Floats:
        """With the option hold, a step without a report keeps the last one."""
        if not self._on_every_step:
            return gathered
        found = self.rows.every_step.holding(gathered)
        if not self.table.options.hold:
            return found
        return np.where(np.isnan(found), self.rows.carried(name, values), found)


def _check_names(options: ReadOptions, data: DataSettings) -> None:
    known = [*data.measured, *data.time, *([data.group] if data.group else [])]
    for option in _OPTIONS_BY_NAME:
        for name in getattr(options, option):
            if name not in known:
                problem = f"the task has no column {quoted(name)}{suggest(name, known)}"
                raise BadInputError(f"reading option {option}: {problem}")
