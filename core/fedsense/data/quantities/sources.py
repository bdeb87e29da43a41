"""A person's column of numbers for one of a task's: what it holds, and how it converts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fedsense.data.arrays import as_array
from fedsense.data.examples import Floats
from fedsense.data.files.numbers import Numbers
from fedsense.data.quantities.compass import compass_degrees
from fedsense.data.quantities.counters import looks_like_counter
from fedsense.data.quantities.error_codes import describe_codes, error_codes
from fedsense.data.quantities.inference import SUMMED, infer_quantity, says, unit_of
from fedsense.data.quantities.quantity_words import COUNTER, SPANS
from fedsense.data.questions import AmbiguousInputError, NoReadingsError, quoted
from fedsense.data.rows.corrections import corrected
from fedsense.data.rows.placement import Rows
from fedsense.data.rows.repeats import settle_repeats
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.unit_words import RATES
from fedsense.data.units import alternatives, conversion, dimension
from fedsense.errors import BadInputError
from fedsense.spec.data import Quantity

Form = Literal["level", "amount", "rate", "counter"]


@dataclass(frozen=True, eq=False)
class Source:
    """A value in the task's unit is `factor * value + shift`.

    There, the value of a "rate" is its integral over seconds. With `per_second`, the value of an
    "amount" or a "counter" is the amount in one second, as when energy becomes power.
    """

    # For each row, with NaN for a missing one.
    values: Floats
    form: Form
    unit: str | None
    factor: float = 1.0
    shift: float = 0.0
    per_second: bool = False


def source_of(rows: Rows, name: str, found: Numbers, quantity: Quantity) -> Source:
    """`quantity` is the task's."""
    table, column = rows.table, rows.columns[name]
    if quantity == "angle" and len(found.unreadable) > found.values.count():
        degrees = compass_degrees(table.text(column))
        found = found if degrees is None else Numbers(degrees, "°")
    table.refuse_or_skip(table.cells(column), found.unreadable, "a number")
    if not found.values.count():
        raise NoReadingsError(f"{table.name} has no readings in {quoted(column.name)}", name)

    have, want = _units(rows, name, found.unit, quantity)
    factor, shift, power = _conversion(rows, name, have, want)
    declared = table.options.quantity(name)
    is_summed = quantity in SUMMED
    is_plain = quantity == "level" and declared != "counter" and not power
    # A meter's total needs more digits than the amounts between its readings.
    is_amount = infer_quantity(column.name, have) == "amount"
    values = _readings(rows, name, found.values, have, precise=is_amount or not is_plain)
    values = corrected(table, name, values)
    is_rate = declared == "level" or (not declared and dimension(have) in RATES.values())
    if rows.timeline:
        adds = (quantity == "amount" or power < 0) and declared != "counter" and not is_rate
        values = settle_repeats(table, rows.timeline, column, rows.groups, values, is_amount=adds)
    unit = have or want

    if power > 0:
        return Source(values, "rate", unit, factor)
    if is_summed and is_rate and not (have and want):
        table.notes.append(f"Took {column.name} for an amount an hour, and added it up over time")
        return Source(values, "rate", unit, 1 / 3600)
    if declared == "counter" or (quantity == "counter" and not declared):
        return Source(values, "counter", unit, factor, per_second=power < 0)
    if not declared and (is_summed or power or is_amount):
        _refuse_counter(rows, name, values)
    if not is_summed and not power:
        return Source(values, "level", unit, factor, shift)
    if not declared and not power and (span := _overlapping_span(rows, column.name, values)):
        table.notes.append(
            f"Took {column.name} for a sum over the last {span // 3600} h, and counted each "
            f"part of it once. If it is not, set the reading option quantities.{name} to amount"
        )
        return Source(values, "rate", unit, factor / span)
    return Source(values, "amount", unit, factor, per_second=power < 0)


def interval(rows: Rows, values: Floats) -> float | None:
    """The usual seconds between a column's own readings."""
    if rows.timeline is None:
        return rows.data.step
    gap = usual_gap(rows.steps.ordered(rows.timeline.times)[~np.isnan(rows.steps.ordered(values))])
    return gap / 1e6 if gap else rows.data.step


def _units(
    rows: Rows, name: str, written: str | None, quantity: Quantity
) -> tuple[str | None, str | None]:
    """The file's and the task's."""
    given = rows.table.options.units
    # "°F to °C" also names the unit of a task that gives none.
    own, _, supposed = given.get(name, "").partition(" to ")
    have, want = own or written, unit_of(rows.data, name) or supposed or None
    if quantity == "angle" and dimension(have) == "angle":
        want = want or "°"
    if name in given and not want:
        raise BadInputError(
            f"cannot convert {quoted(name)}: the task gives no unit for it. Name both units, as in "
            "'°F to °C'"
        )
    return have, want


def _conversion(
    rows: Rows, name: str, have: str | None, want: str | None
) -> tuple[float, float, int]:
    """Factor and shift for one second, and the power of the time that the factor grows with."""
    if not have or not want or have == want:
        return 1.0, 0.0, 0
    is_timed = rows.timeline is not None or rows.data.step
    one, two = (conversion(have, want, seconds if is_timed else None) for seconds in (1, 2))
    if one is None or two is None:
        question = f"{rows.table.name}: cannot convert {quoted(name)} from {have} to {want}"
        if dimension(have):
            question += (
                f". If it really is in {have}, choose another column with columns.{name}, or give "
                f"a factor with scale.{name} and answer {want}. If not, give its true unit"
            )
        raise AmbiguousInputError(question, f"units.{name}", alternatives(want))
    return *one, round(np.log2(two[0] / one[0]))


def _readings(
    rows: Rows, name: str, cells: pl.Series, unit: str | None, *, precise: bool
) -> Floats:
    values: Floats = as_array(cells, np.float64) if precise else as_array(cells, np.float32)
    if max(np.fmax.reduce(values), -np.fmin.reduce(values)) > np.finfo(np.float32).max:
        values = np.where(np.abs(values) > np.finfo(np.float32).max, np.nan, values)
    if rows.table.options.missing is None:
        own = rows.columns[name].name
        codes = np.flatnonzero(error_codes(rows.steps.ordered(values), f"{own} {name}", unit))
        if len(codes):
            codes, values = rows.steps.ordered(np.arange(len(values)))[codes], values.copy()
            rows.table.notes.append(describe_codes(values[codes], own))
            values[codes] = np.nan
    return values


def _refuse_counter(rows: Rows, name: str, values: Floats) -> None:
    own = rows.columns[name].name
    for group in rows.by_group(values):
        _, clock, readings = rows.distinct(group)
        if looks_like_counter(
            readings, clock if rows.timeline else None, is_named=says(own, COUNTER)
        ):
            raise AmbiguousInputError(
                f"{rows.table.name}: {quoted(own)} hardly ever falls. Is it a running total, as "
                "on a meter (a counter), or is each reading the amount in its own interval",
                f"quantities.{name}",
                ["counter", "amount"],
            )


def _overlapping_span(rows: Rows, own: str, values: Floats) -> int | None:
    """Where each reading sums more time than lies between two, adding them counts it again."""
    span = next((seconds for words, seconds in SPANS.items() if says(own, words)), None)
    return span if span and span > 1.5 * (interval(rows, values) or span) else None
