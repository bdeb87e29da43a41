"""What a column's numbers are, by its name and unit: levels, amounts or angles."""

import math
import re

from fedsense.data.names import split_unit, words
from fedsense.data.quantities import quantity_words as told
from fedsense.data.units import dimension, symbol
from fedsense.spec.data import DataSettings, Quantity

# The task's quantities whose steps hold a sum.
SUMMED = ("amount", "counter")

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "day": 86_400}

IN_WORDS: dict[Quantity, str] = {
    "level": "a level, averaged over each step",
    "amount": "an amount, summed over each step",
    "counter": "a running total, whose rise over each step is used",
    "angle": "an angle, averaged on the circle",
    "category": "a category",
}


def infer_quantity(name: str, unit: str | None) -> Quantity:
    """A running total passes for an amount here, since only its readings tell it."""
    measures = dimension(unit)
    is_angle = measures == "angle" and says(name, told.MAYBE_ANGLE)
    is_angle |= measures in ("angle", None) and says(name, told.ANGLE)
    if is_angle and not says(name, told.NOT_ANGLE):
        return "angle"
    return "amount" if _is_amount(name, unit) else "level"


def _is_amount(name: str, unit: str | None) -> bool:
    if says(name, told.HELD) or (says(name, told.STORE) and not says(name, told.MOVED)):
        return False
    if (measures := dimension(unit)) in told.AMOUNT_DIMENSIONS:
        return True
    if measures == "volume":
        return says(name, told.USED)
    if measures not in ("length", "duration", None) or seconds_in_rate(unit):
        return False
    return says(name, told.AMOUNT) and not says(name, told.NOT_AMOUNT)


def seconds_in_rate(unit: str | None) -> int | None:
    """The time below the stroke, as 60 in "L/min"."""
    _, stroke, time = (symbol(unit or "") or unit or "").rpartition("/")
    return _SECONDS.get(time.strip().lower()) if stroke else None


def quantity_of(data: DataSettings, name: str) -> Quantity:
    """As the task states it, or else as the task's own name and unit for it suggest."""
    return data.stated(name) or infer_quantity(name, unit_of(data, name))


def unit_of(data: DataSettings, name: str) -> str | None:
    return data.units.get(name, split_unit(name)[1])


def full_turn(data: DataSettings, name: str) -> float | None:
    """The size of the circle in the task's unit, if the column is an angle."""
    return turn_in(unit_of(data, name)) if quantity_of(data, name) == "angle" else None


def turn_in(unit: str | None) -> float:
    return math.tau if unit and unit.lower().startswith("rad") else 360.0


def says(name: str, pattern: str) -> bool:
    return re.search(pattern, " ".join(words(split_unit(name)[0][:200]))) is not None
