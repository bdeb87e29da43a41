"""Whether readings that nobody has described are a running total."""

import numpy as np

from fedsense.data.examples import Floats, Indices
from fedsense.data.quantities.counters import passes, usual_restart
from fedsense.data.quantities.inference import infer_quantity, says
from fedsense.data.quantities.quantity_words import COUNTER
from fedsense.data.times.dates import DAY
from fedsense.data.units import dimension
from fedsense.spec.data import Quantity

# Amounts are seldom this many times as large as their large changes.
_STEADY, _STEADY_IF_NAMED = 200, 20


def quantity_in_file(name: str, unit: str | None, values: Floats) -> Quantity:
    """`values` are in the order of their times, and none is missing."""
    quantity, is_named = infer_quantity(name, unit), says(name, COUNTER)
    if quantity == "amount":
        return "counter" if sign_of_counter(name, values, None) else quantity
    may_count = quantity == "level" and is_named and dimension(unit) in ("volume", "length", None)
    return "counter" if may_count and _rises(values, None, is_named=True) else quantity


def sign_of_counter(name: str, amounts: Floats, clock: Indices | None) -> str | None:
    """In words, what suggests that these are a running total and no amounts."""
    is_named = says(name, COUNTER)
    if _rises(amounts, clock, is_named=is_named):
        return "hardly ever falls"
    if (amounts <= 0).all() and _rises(-amounts, clock, is_named=is_named):
        return "hardly ever rises"
    # A meter may seldom move, or also run backwards.
    sizes, steady = np.abs(np.diff(amounts)), _STEADY_IF_NAMED if is_named else _STEADY
    if sizes.any() and np.median(np.abs(amounts)) > steady * np.quantile(sizes[sizes > 0], 0.9):
        return "changes very little for its size"
    return None


def sign_of_amounts(totals: Floats) -> str | None:
    """In words, what suggests that these are amounts and no running total."""
    changes = np.diff(totals)
    falls, gains = np.count_nonzero(changes < 0), np.count_nonzero(changes > 0)
    return "often falls" if falls >= max(3, gains / 2) else None


def _rises(values: Floats, clock: Indices | None, *, is_named: bool) -> bool:
    """Amounts fall about as often as they rise. `is_named` says that its name suggests a total."""
    if _mostly_rises(values, clock, is_named=is_named):
        return True
    # Dips to zero may be more common than rises, as in a dry month's total of rain.
    up = values != 0
    return not up.all() and _mostly_rises(values[up], None, is_named=False)


def _mostly_rises(values: Floats, clock: Indices | None, *, is_named: bool) -> bool:
    changes = np.diff(values)
    falls, gains = changes < 0, np.count_nonzero(changes > 0)
    if gains < 2 or gains < 2 * np.count_nonzero(falls):
        return False
    is_far_up = np.median(values) > 20 * np.median(changes[changes > 0])
    if gains < (2 if is_named else 3 if is_far_up else 8):
        return False
    due = passes(clock, usual_restart(values, clock), 0, len(values))
    is_dense = clock is not None and np.median(np.diff(clock)) < DAY / 2
    return bool(gains >= 5 * np.count_nonzero(falls & ~(due & is_dense)))
