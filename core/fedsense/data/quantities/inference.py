"""What a column's numbers are, by its name and unit: levels, amounts, running totals or angles."""

import re

from fedsense.data.examples import Floats
from fedsense.data.names import split_unit, words
from fedsense.data.quantities import quantity_words as told
from fedsense.data.quantities.counters import looks_like_counter
from fedsense.data.units import dimension
from fedsense.spec.data import DataSettings, Quantity

# The task's quantities whose steps hold a sum.
SUMMED = ("amount", "counter")

IN_WORDS: dict[Quantity, str] = {
    "level": "a level, averaged over each step",
    "amount": "an amount, summed over each step",
    "counter": "a running total, whose rise over each step is used",
    "angle": "an angle, averaged on the circle",
    "category": "a category",
}


def infer_quantity(name: str, unit: str | None, values: Floats | None = None) -> Quantity:
    """With `values`, in the order of their times, a running total is told from an amount."""
    measures = dimension(unit)
    is_angle = measures == "angle" and says(name, told.MAYBE_ANGLE)
    is_angle |= measures in ("angle", None) and says(name, told.ANGLE)
    if is_angle and not says(name, told.NOT_ANGLE):
        return "angle"
    is_amount = not says(name, told.LEVEL) and (
        measures in told.AMOUNT_DIMENSIONS
        or (measures == "volume" and says(name, told.USED))
        or (measures in ("length", "duration", None) and says(name, told.AMOUNT))
    )
    is_named = says(name, told.COUNTER)
    may_count = is_amount or (is_named and measures in ("volume", "length", None))
    if values is not None and may_count and looks_like_counter(values, is_named=is_named):
        return "counter"
    return "amount" if is_amount else "level"


def quantity_of(data: DataSettings, name: str) -> Quantity:
    """As the task states it, or else as the task's own name and unit for it suggest."""
    return data.stated(name) or infer_quantity(name, unit_of(data, name))


def unit_of(data: DataSettings, name: str) -> str | None:
    return data.units.get(name, split_unit(name)[1])


def full_turn(data: DataSettings, name: str) -> float | None:
    """The size of the circle in the task's unit, if the column is an angle."""
    return turn_in(unit_of(data, name)) if quantity_of(data, name) == "angle" else None


def turn_in(unit: str | None) -> float:
    return 6.283185307179586 if unit and unit.lower().startswith("rad") else 360.0


def says(name: str, pattern: str) -> bool:
    return re.search(pattern, " ".join(words(split_unit(name)[0][:200]))) is not None
