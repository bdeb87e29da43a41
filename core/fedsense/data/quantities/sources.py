"""A person's column of numbers for one of a task's: what it holds, and how it converts."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from fedsense.data.arrays import as_array
from fedsense.data.examples import Floats
from fedsense.data.files.numbers import Numbers
from fedsense.data.quantities.amounts import stops_every_day
from fedsense.data.quantities.counter_detection import sign_of_amounts, sign_of_counter
from fedsense.data.quantities.directions import check_angle_unit, compass_degrees, without_codes
from fedsense.data.quantities.error_codes import describe_codes, error_codes
from fedsense.data.quantities.inference import (
    SUMMED,
    infer_quantity,
    says,
    seconds_in_rate,
    unit_of,
)
from fedsense.data.quantities.quantity_words import RATE, SPANS
from fedsense.data.questions import AmbiguousInputError, NoReadingsError, quoted
from fedsense.data.rows.corrections import corrected
from fedsense.data.rows.placement import Rows
from fedsense.data.rows.repeats import settle_repeats
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.times.dates import DAY
from fedsense.data.unit_words import RATES
from fedsense.data.units import alternatives, conversion, dimension
from fedsense.errors import BadInputError
from fedsense.spec.data import Quantity

Form = Literal["level", "amount", "rate", "counter"]


@dataclass(frozen=True, eq=False)
class Source:
    """A value in the task's unit is `factor * value + shift`.

    There, the value of a "rate" is its integral over seconds. With `per_second`, the value of any
    form but a "level" is the amount in one second, as when energy becomes power.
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
    found = _readable(rows, name, found, quantity)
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
    source = Source(values, "level", have or want, factor, shift, per_second=power < 0)

    if quantity == "angle":
        if not have:
            check_angle_unit(table, name, values, want)
        return replace(source, values=without_codes(table, name, values, source.unit))
    if power > 0:
        return replace(source, form="rate")
    if is_summed and is_rate:
        return _as_rate(rows, name, source, have, want)
    if not declared and (is_summed or power or is_amount):
        _check_counter(rows, name, values, is_expected=quantity == "counter")
    if (declared or quantity) == "counter":
        return replace(source, form="counter")
    if is_summed or power:
        source = replace(source, form="amount")
        return source if declared else _as_amount(rows, name, source, have)
    is_spread = rows.has_grid and not shift and _is_spread_over_time(rows, name, source)
    return replace(source, form="rate", per_second=True) if is_spread else source


def gap_question(rows: Rows, name: str, problem: str) -> AmbiguousInputError:
    return AmbiguousInputError(
        f"{rows.table.name}: {quoted(name)} {problem}. Where it has no reading, was it zero, or "
        "is it missing?",
        f"gaps.{name}",
        ["zero", "missing"],
    )


def interval(rows: Rows, values: Floats) -> float | None:
    """The usual seconds between a column's own readings."""
    if rows.timeline is None:
        return rows.data.step
    gap = usual_gap(rows.steps.ordered(rows.timeline.times)[~np.isnan(rows.steps.ordered(values))])
    return gap / 1e6 if gap else rows.data.step


def _readable(rows: Rows, name: str, found: Numbers, quantity: Quantity) -> Numbers:
    table, column = rows.table, rows.columns[name]
    if quantity == "angle" and len(found.unreadable) > found.values.count():
        degrees = compass_degrees(table.text(column))
        found = found if degrees is None else Numbers(degrees, "°")
    table.refuse_or_skip(table.cells(column), found.unreadable, "a number")
    if not found.values.count():
        raise NoReadingsError(f"{table.name} has no readings in {quoted(column.name)}", name)
    return found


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


def _as_rate(rows: Rows, name: str, source: Source, have: str | None, want: str | None) -> Source:
    """For a level that the task sums, where no conversion of units says over what time."""
    own = rows.columns[name].name
    if dimension(have) in RATES:
        raise BadInputError(
            f"{rows.table.name}: {quoted(own)} is in {have}, which is an amount and no level. "
            f"If that is not its unit, give the true one with the reading option units.{name}"
        )
    seconds = seconds_in_rate(want or have) or 3600
    rows.table.notes.append(f"Took {own} for an amount in {seconds:,} s, and added it up over time")
    return replace(source, form="rate", factor=source.factor / seconds)


def _as_amount(rows: Rows, name: str, source: Source, have: str | None) -> Source:
    """For a column that its owner has said nothing of. Its name may tell that it is no amount."""
    own = rows.columns[name].name
    if not have and says(own, RATE) and not says(name, RATE):
        problem = f"{rows.table.name}: {quoted(own)} has no unit, and may be a rate such as power"
        if source.unit and dimension(source.unit):
            answers = sorted(alternatives(source.unit), key=lambda it: dimension(it) in RATES)
            raise AmbiguousInputError(f"{problem}. What is its unit?", f"units.{name}", answers)
        question = f"{problem}. Is it a level, for an hour, or the amount in each interval?"
        raise AmbiguousInputError(question, f"quantities.{name}", ["level", "amount"])
    if source.per_second or not (span := _overlapping_span(rows, own, source.values)):
        return source
    rows.table.notes.append(
        f"Took {own} for a sum over the last {span // 3600} h, and counted each part of it once. "
        f"If it is not, set the reading option quantities.{name} to amount"
    )
    return replace(source, form="rate", factor=source.factor / span)


def _is_spread_over_time(rows: Rows, name: str, source: Source) -> bool:
    """Whether a level's mean must weigh the time that each reading, or gap, stands for."""
    options, own = rows.table.options, rows.columns[name].name
    is_power = dimension(source.unit) == "power" or says(own, "power")
    if is_power and rows.steps.step >= DAY and name not in options.gaps and not options.hold:
        # Without the night, a day's mean would be far too high.
        for times, _, _ in map(rows.distinct, rows.by_group(source.values)):
            if stops_every_day(times, usual_gap(times) or 0):
                raise gap_question(rows, name, "stops every day")
    is_rate = is_power or dimension(source.unit) == "irradiance"
    return options.gaps.get(name) == "zero" or (is_rate and rows.stamps_ends(name))


def _check_counter(rows: Rows, name: str, values: Floats, *, is_expected: bool) -> None:
    """Asks if the readings look like a running total and none is expected, or the reverse."""
    own = rows.columns[name].name
    for group in rows.by_group(values):
        _, clock, readings = rows.distinct(group)
        sign = sign_of_counter(own, readings, clock if rows.timeline else None)
        if is_expected:
            sign = None if sign else sign_of_amounts(readings)
        if sign:
            raise AmbiguousInputError(
                f"{rows.table.name}: {quoted(own)} {sign}. Is it a running total, as on a meter "
                "(a counter), or is each reading the amount in its own interval?",
                f"quantities.{name}",
                ["amount", "counter"] if is_expected else ["counter", "amount"],
            )


def _overlapping_span(rows: Rows, own: str, values: Floats) -> int | None:
    """Where each reading sums more time than lies between two, adding them counts it again."""
    span = next((seconds for words, seconds in SPANS.items() if says(own, words)), None)
    return span if span and span > 1.5 * (interval(rows, values) or span) else None
