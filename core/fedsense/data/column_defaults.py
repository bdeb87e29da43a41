"""What a task leaves open about its columns, settled by its reference before it is published."""

import math
import textwrap

import numpy as np

from fedsense.data.examples import Examples, Floats
from fedsense.data.features import column_names
from fedsense.data.quantities import quantity_words as told
from fedsense.data.quantities.inference import IN_WORDS, SUMMED, quantity_of, says, unit_of
from fedsense.data.units import dimension
from fedsense.spec.data import Bounds, DataSettings

# A column rests on zero if this share of its steps lies there, as solar power does at night.
_RESTING_SHARE = 0.1
# Standby draw and a sensor's offset stay within this share of the highest readings.
_NEAR_ZERO = 0.01


def with_quantities(data: DataSettings, reference: Examples | None) -> DataSettings:
    """With each column's quantity written out, and the reference's unit for amounts and angles."""
    if not data.has_columns:
        return data
    found, units = (reference.quantities, reference.units) if reference is not None else ({}, {})
    quantities = {
        name: data.stated(name) or found.get(name) or quantity_of(data, name)
        for name in data.measured
    }
    # Without a unit, nobody's power or radians could be converted.
    needed = {
        name: unit
        for name, unit in units.items()
        if quantities[name] in (*SUMMED, "angle") and not unit_of(data, name)
    }
    return data.model_copy(update={"quantities": quantities, "units": data.units | needed})


def settled(data: DataSettings, reference: Examples | None) -> DataSettings:
    """Also with bounds, where they follow from what a column is and the reference agrees."""
    data = with_quantities(data, reference)
    inferred = {
        name: _bounds(data, name, _values(data, name, reference))
        for name, quantity in data.quantities.items()
        if quantity not in ("angle", "category")
    }
    bounds = {name: own for name, own in inferred.items() if own != Bounds()}
    # An angle goes round, so 0 to 360 needs no bounds.
    given = {name: own for name, own in data.bounds.items() if name in inferred}
    return data.model_copy(update={"bounds": bounds | given})


def describe(data: DataSettings) -> dict[str, str]:
    """For each of the task's columns, what it is taken for."""
    described = {}
    for name in data.measured if data.has_columns else ():
        unit, bounds = data.units.get(name), data.bounds.get(name, Bounds())
        parts = (IN_WORDS[quantity_of(data, name)], unit and f"in {unit}", str(bounds))
        described[name] = ", ".join(filter(None, parts))
    return described


def summary(data: DataSettings) -> list[str]:
    """Sentences for an operator. Columns that are alike share one."""
    alike: dict[str, list[str]] = {}
    for name, words in describe(data).items():
        alike.setdefault(words, []).append(name)
    return [
        f"{textwrap.shorten(', '.join(names), 200)}: {words}." for words, names in alike.items()
    ]


def _values(data: DataSettings, name: str, reference: Examples | None) -> Floats:
    if reference is None:
        return np.empty(0)
    names = column_names(data, reference.categories, data.quantities)
    values = reference.readings[:, names.index(name)] if name in names else reference.targets
    return np.asarray(values[np.isfinite(values)], np.float64)


def _bounds(data: DataSettings, name: str, values: Floats) -> Bounds:
    """A reference's own range is never a bound, since another place or season may leave it."""
    measures = dimension(unit_of(data, name))
    declared = data.ranges.get(name, (0, 0))
    if says(name, told.SIGNED) or measures == "temperature" or declared[0] < 0:
        return Bounds()
    lowest, highest = values.min(initial=0), values.max(initial=0)
    if lowest == 0 and says(name, told.PERCENTAGE) and measures in ("percent", None):
        is_percent = measures == "percent" or highest > 1
        return Bounds(min=0, max=100 if is_percent and highest <= 100 else None)
    is_unsigned = says(name, told.NEVER_NEGATIVE) or measures in told.NEVER_NEGATIVE_DIMENSIONS
    if lowest == 0 and is_unsigned:
        return Bounds(min=0)
    if says(name, told.MAYBE_SIGNED) and not is_unsigned:
        return Bounds()
    if lowest == 0 and data.quantities[name] == "counter":
        return Bounds(min=0)
    if highest <= 0 or lowest < -_NEAR_ZERO * highest:
        return Bounds()
    # Readings that only come close to zero now and then show no floor.
    if np.mean(values <= -lowest) < _RESTING_SHARE:
        return Bounds()
    # Another site's standby draw may be larger, so this leaves room for it.
    return Bounds(min=-(10.0 ** math.ceil(math.log10(-2 * lowest))) if lowest else 0)
