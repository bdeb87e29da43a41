"""Units as they are written in headers: known from a table, and converted by Pint."""

import re
import unicodedata
from functools import cache
from typing import Any

from fedsense.data.unit_words import IN_PINT, RATES, UNCLEAR, UNITS

_DIMENSIONS = {sign: name for name, signs in UNITS.items() for sign in signs}
_SCALE = re.compile(
    r"(?i)(?:(0[.,]0*1|10+)(?:'?s(?= )| ?[x*])?|1/(10+)|tenths)(?: of)?\s*(?=[^\d\s.,])"
)


def symbol(unit: str) -> str | None:
    """The usual way to write a known unit, as "°F" for "Deg F"."""
    if (plain := unit.strip()) in _DIMENSIONS:
        return plain
    form, known = folded(plain), _symbols()
    return known.get(form) or (known.get(form.removesuffix("s")) if len(form) > 3 else None)


def dimension(unit: str | None) -> str | None:
    """What a known unit measures, in plain words: one of the keys of `UNITS`."""
    return _DIMENSIONS.get(symbol(_unscaled(unit or "")[1]) or "")


def alternatives(unit: str) -> list[str]:
    """`unit`, and the other units that readings of it may have been written in."""
    own = dimension(unit)
    related = [own, *(other for pair in RATES.items() if own in pair for other in pair)]
    others = [sign for name in dict.fromkeys(related) for sign in UNITS.get(name or "", ())]
    offered = (sign for sign in others if sign not in (*UNCLEAR, symbol(unit)))
    return [unit, *(sign for sign in offered if conversion(sign, unit, 1))]


def conversion(source: str, target: str, seconds: float | None) -> tuple[float, float] | None:
    """`(factor, shift)` from one unit to the other, or None if there is no way.

    An amount that took `seconds`, such as kWh, also converts to a rate, such as kW, and back.
    """
    (up, source), (down, target) = _unscaled(source), _unscaled(target)
    source, target = symbol(source) or source, symbol(target) or target
    found = None if source == target else _by_pint(source, target, seconds)
    found = found or ((1.0, 0.0) if source.casefold() == target.casefold() else None)
    return found and (found[0] * up / down, found[1] / down)


def folded(unit: str) -> str:
    """The same for "µg m-3" and "ug/m^3", or for "Deg F" and "°F"."""
    text = unicodedata.normalize("NFKC", unit.replace("˚", "°").replace("º", "°")).lower()
    text = re.sub(r"deg(?:rees?)?|grad(?:os|i|en)?\b", "°", text.replace("μ", "u"))
    text = re.sub(r"[ _]per[ _]", "/", re.sub(r"\*\*|\^", "", text))
    text = re.sub(r"[ .·*]?([msh])[-\u2212](?:1|([23]))$", r"/\1\2", text)
    return re.sub(r"[\s_.·*-]", "", text)


@cache
def _symbols() -> dict[str, str]:
    rows = [row for signs in UNITS.values() for row in signs.items()]
    others = {other: sign for sign, spellings in rows for other in spellings.split()}
    return {folded(sign): sign for sign, _ in rows} | others | {sign: sign for sign in UNCLEAR}


def _unscaled(unit: str) -> tuple[float, str]:
    """The number and the unit in "0.1 °C", "1/10 mm" or "tenths of mm"."""
    unit = unit.strip()
    if not (match := _SCALE.match(unit)):
        return 1.0, unit
    scale = float(match[1].replace(",", ".")) if match[1] else 1 / float(match[2] or 10)
    return scale, unit[match.end() :]


def _by_pint(source: str, target: str, seconds: float | None) -> tuple[float, float] | None:
    # To Pint, degrees, percent and ppm are all plain numbers, and a volt-ampere is a watt.
    kinds = {_DIMENSIONS.get(source), _DIMENSIONS.get(target)}
    if len(kinds - {None}) == 2 and not any(kinds == {*pair} for pair in RATES.items()):
        return None
    source, target = _for_pint(source), _for_pint(target)
    have, want = _quantity(source), _quantity(target)
    if have is None or want is None:
        return None
    timed = [_quantity(f"({source}) {sign} ({seconds} * second)") for sign in "/*" if seconds]
    have = next((q for q in (have, *timed) if q is not None and q.is_compatible_with(want)), None)
    if have is None:
        return None
    zero, one = (
        type(have)(size * have.magnitude, have.units).m_as(want.units) / want.magnitude
        for size in (0, 1)
    )
    return one - zero, zero


def _for_pint(unit: str) -> str:
    plain = unicodedata.normalize("NFKC", unit)
    return IN_PINT.get(unit) or re.sub(r"(?<=[a-zA-Z])\^?(-?\d)\b", r"^\1", plain)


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
