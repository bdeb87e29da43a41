"""Numbers that sensors and loggers send in place of a reading."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.quantities.inference import says
from fedsense.data.quantities.quantity_words import TEMPERATURE
from fedsense.data.units import dimension, symbol

# What a DS18B20 gives after a loss of power, and when it is not connected.
_PROBE_CODES = {"°C": (85, -127), "°F": (185, -196.6)}
# The ends of registers, also in tenths and hundredths, and loggers' marks for an overflow.
_CODES = (
    *(255, 32767, 65535, 2147483647, 4294967295, -32767, -32768, -2147483648),
    *(3276.7, 3276.8, 6553.5, -3276.7, -3276.8, 327.67, 655.35, -327.67, -327.68),
    *(999, 999.9, 6999, 7999, 9999, 99999, 999999, -999, -6999, -7999, -9999, -99999, -999999),
)
# A code lies this many of the column's largest ordinary changes from its neighbours,
_CHANGES = 5
# and this share of its own size.
_SHARE = 0.35


def error_codes(values: NDArray[Any], name: str, unit: str | None) -> NDArray[np.bool_]:
    """Which values, in the order of their times, are codes that stand apart from both neighbours.

    A series that passes through such a number keeps it.
    """
    found = np.zeros(len(values), np.bool_)
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    probe = _probe_codes(name, unit)
    possible = np.array([*probe, *_CODES], values.dtype)
    codes = [c for c in possible[(low <= possible) & (possible <= high)] if (values == c).any()]
    # A probe may be truly at 85 °C on another day. Any other code is far from all readings.
    codes = [c for c in codes if c in possible[: len(probe)] or _is_alone(c, values, codes)]
    if not codes:
        return found
    is_code = np.isin(values, codes)
    suspects, rows = np.flatnonzero(is_code), np.flatnonzero(~is_code & ~np.isnan(values))
    readings = values[rows].astype(np.float64)
    # A switch that is either 0 or 255 has no other readings to stand apart from.
    if not len(rows) or not (probe or readings.any()):
        return found
    change = np.quantile(np.abs(np.diff(readings)), 0.99) if len(rows) > 1 else 0
    after = np.searchsorted(rows, suspects)
    neighbours = readings[np.clip([after - 1, after], 0, len(rows) - 1)]
    distance = np.abs(neighbours - values[suspects]).min(axis=0)
    found[suspects] = distance > np.maximum(_CHANGES * change, _SHARE * np.abs(values[suspects]))
    return found


def describe_codes(codes: NDArray[Any], name: str) -> str:
    listed = " and ".join(np.format_float_positional(c, trim="-") for c in np.unique(codes))
    times = "once" if len(codes) == 1 else f"{len(codes):,} times"
    return (
        f"Left out {listed} in {name} ({times}) as a sensor's error code, where it stands apart "
        "from its neighbours. To keep it, list your own codes in the reading option missing"
    )


def _probe_codes(name: str, unit: str | None) -> tuple[float, ...]:
    if dimension(unit) == "temperature":
        return _PROBE_CODES.get(symbol(unit or "") or "", ())
    is_temperature = dimension(unit) is None and says(name, TEMPERATURE)
    return (*_PROBE_CODES["°C"], *_PROBE_CODES["°F"]) if is_temperature else ()


def _is_alone(code: float, values: NDArray[Any], codes: list[Any]) -> bool:
    near = values[np.abs(values - code) < _SHARE * abs(code)]
    return bool(np.isin(near, codes).all())
