"""Faults to put into sound readings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedsense_benchmarks.sensor_faults.columns import Column


class Fault(NamedTuple):
    name: str
    apply: Callable[[np.ndarray], np.ndarray]
    # A pattern for what a warning that names it says.
    words: str


def _unit(name: str, words: str, factor: float, shift: float = 0) -> Fault:
    return Fault(name, lambda values: values * factor + shift, f"may be (in )?({words})")


def _first_reading(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, values[~np.isnan(values)][0])


_PREFIX = "a factor of 1,000"
_WRONG_UNITS = {
    "°C": (_unit("°F or °C", "°F", 1.8, 32), _unit("kelvin", "K|kelvin", 1, 273.15)),
    "°F": (
        _unit("°F or °C", "°C", 1 / 1.8, -32 / 1.8),
        _unit("kelvin", "K|kelvin", 1 / 1.8, 255.37),
    ),
    "hPa": (_unit("Pa for hPa", "Pa", 100),),
    "m/s": (_unit("mph or m/s", "(\\S+ or )*mph", 2.237),),
    "mph": (_unit("mph or m/s", "m/s", 1 / 2.237),),
    "kW": (_unit(_PREFIX, "W|1,000 times too large", 1e3),),
    "kWh": (_unit(_PREFIX, "Wh|1,000 times too large", 1e3),),
    "W": (_unit(_PREFIX, "kW|1,000 times too small", 1e-3),),
    "µg/m³": (_unit(_PREFIX, "mg/m³|1,000 times too small", 1e-3),),
    None: (_unit(_PREFIX, "1,000 times too large", 1e3),),
}
STUCK = Fault("stuck", _first_reading, "stays at|does not change|stuck")
SILENT = Fault("silent", lambda values: values * np.nan, "no readings|is empty")
TOTAL = Fault("running total", lambda values: np.nancumsum(values) - values, "running total")


def faults_of(column: Column) -> list[Fault]:
    # Rain that is stuck at its usual zero is a dry spell.
    stuck = [] if column.name == "rain" else [STUCK]
    return [*_WRONG_UNITS.get(column.unit, ()), *stuck, SILENT, *[TOTAL] * column.is_amount]
