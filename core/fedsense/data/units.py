"""Units as they are written in headers, converted by Pint."""

import re
import unicodedata
from functools import cache
from typing import Any

# Spellings that Pint lacks, or takes for something that no sensor here measures.
_SPELLINGS = {
    **dict.fromkeys(("c", "°c", "oc", "degc", "deg c", "celsius"), "degC"),
    **dict.fromkeys(("f", "°f", "of", "degf", "deg f", "fahrenheit"), "degF"),
    "k": "kelvin",
    "kwh": "kWh",
    "kw": "kW",
    "wh": "Wh",
    "w": "W",
    "hpa": "hPa",
    "mb": "mbar",
    "inhg": "inHg",
    "kph": "km/h",
    "kmh": "km/h",
    "kt": "knot",
    "kts": "knot",
    "°": "degree",
    "%rh": "percent",
    "g": "standard_gravity",
    "ppb": "ppm/1000",
}


def conversion(source: str, target: str, seconds: float | None) -> tuple[float, float] | None:
    """`(factor, shift)` from one unit to the other, or None if there is no way.

    An amount that took `seconds`, such as kWh, also converts to a rate, such as kW.
    """
    source, target = _spelled(source), _spelled(target)
    found = None if source == target else _by_pint(source, target, seconds)
    return found or ((1.0, 0.0) if source.casefold() == target.casefold() else None)


def _by_pint(source: str, target: str, seconds: float | None) -> tuple[float, float] | None:
    have, want = _quantity(source), _quantity(target)
    if have is None or want is None:
        return None
    if seconds and not have.is_compatible_with(want):
        have = _quantity(f"({source}) / ({seconds} * second)")
    if have is None or not have.is_compatible_with(want):
        return None
    zero, one = (
        type(have)(size * have.magnitude, have.units).m_as(want.units) / want.magnitude
        for size in (0, 1)
    )
    return one - zero, zero


def _spelled(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).strip()
    return _SPELLINGS.get(unit.lower(), re.sub(r"(?<=[a-zA-Z])\^?(-?\d)\b", r"^\1", unit))


def _quantity(unit: str) -> Any:
    # Pint evaluates arithmetic, and a tower of powers would never finish.
    if len(unit) > 60 or re.search(r"\*\*|\^(?!-?\d(?![\d^.e]))|[\d)]\s*\^", unit):
        return None
    try:
        if unit in ("degC", "degF"):
            return _registry().Quantity(1.0, unit)
        return _registry().Quantity(1.0) * _registry().parse_expression(unit)
    except Exception:  # its parser raises many kinds
        return None


@cache
def _registry() -> Any:
    import pint  # slow, and only needed where two units differ

    return pint.UnitRegistry()
