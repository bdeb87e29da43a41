"""What is known of the quantities that sensors commonly measure."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf, log10

from fedsense.data.names import split_unit, words
from fedsense.data.unit_words import UNITS
from fedsense.data.units import alternatives, conversion, dimension, symbol


@dataclass(frozen=True)
class Profile:
    # A pattern for any one word of a column's name.
    names: str = ""
    # The units that devices give it in. The first is supposed where a task gives none.
    units: tuple[str, ...] = ()
    # Devices also write it multiplied by these, as in tenths of a degree.
    factors: tuple[float, ...] = (1e3, 1e-3, 1e6, 1e-6)
    # How many times lower and higher than the reference's a sound sensor's level may be.
    lower: float = 150
    higher: float = 80
    # In place of `higher`, for two weeks or more of a season that the reference has too.
    higher_in_season: float | None = None
    # It never rests at zero, and never leaps from one step to the next.
    is_steady: bool = False
    # For a temperature, the most °C by which it changes in one step.
    leap: float = 0
    # And by how many °C it may be hotter than air.
    heat: float = 0


_TENS = (10.0, 0.1, 100.0, 0.01, 1e3, 1e-3)

OTHER = Profile()
# Anything else whose reference keeps close to one value, such as a voltage.
NARROW = Profile(factors=_TENS, lower=4, higher=4, is_steady=True)
TEMPERATURE = Profile(
    r"t|te?mp|temperatur\w*|temp[cf\d]\w?|tair|drybulb",
    ("°C", "°F", "K"),
    (10.0, 100.0, 1e3),
    is_steady=True,
    leap=15,
)
# A front changes it much faster than it does the temperature.
DEW_POINT = replace(TEMPERATURE, names=r"dewp?|dewpt\w?|dewpoint|td", leap=27)
# The temperature of something that the sun, a flame or its own work heats.
HEATED = replace(
    TEMPERATURE,
    names=r"module|panel|cell|collector|surface|road|water|boiler|tank|flow|supply|return|oil"
    r"|coolant|exhaust|engine|motor|generator|bearing|gear\w*|winding|inverter|battery|[cg]pu",
    leap=60,
    heat=60,
)
AIR_PRESSURE = Profile(
    r"pres|press|pressure|baro\w*",
    ("hPa", "Pa", "kPa", "inHg", "mmHg", "bar", "psi"),
    (10.0,),
    lower=1.27,
    higher=1.27,
    is_steady=True,
)
HUMIDITY = Profile(r"rh|hum|humid\w*", (), (0.01, 10.0, 100.0), lower=15, higher=4)
SPEED = Profile(
    r"wspm|wspd|ws|windspeed|gust",
    ("m/s", "mph", "km/h", "knot"),
    (10.0, 100.0),
    higher=3,
    higher_in_season=1.8,
)
ACCELERATION = Profile(r"acc|accel\w*|gravity", ("g", "m/s²"), factors=(1e3,), higher=5)
ROTATION = Profile(r"gyro?\w*|rotationrate", ("rad/s", "°/s"), higher=10)
# A dry reference says nothing of how hard it can rain.
RAIN = Profile(r"rain\w*|precip\w*|prcp|snow\w*", higher=inf)

# Names of particulate matter, which is nearly always given in µg/m³.
DUST = re.compile(r"pm[\d.]+\w*|(sds)?p[12]")

_KNOWN = (DEW_POINT, TEMPERATURE, AIR_PRESSURE, HUMIDITY, SPEED, ACCELERATION, ROTATION, RAIN)


def profile_of(name: str, unit: str | None) -> Profile:
    """By the name, unless the unit says otherwise."""
    own = words(split_unit(name)[0])
    own += ["".join(pair) for pair in pairwise(own)]

    def is_named(profile: Profile) -> bool:
        return any(re.fullmatch(profile.names, word) for word in own)

    by_unit = [each for each in _KNOWN if symbol(unit or "") in each.units]
    possible = by_unit or [each for each in _KNOWN if not (unit and each.units)]
    found = next(filter(is_named, possible), by_unit[-1] if by_unit else OTHER)
    return HEATED if found is TEMPERATURE and is_named(HEATED) else found


def related_units(profile: Profile, unit: str) -> dict[str, tuple[float, float]]:
    """Those that a file taken to be in `unit` may be in, each with its factor and shift to it."""
    related = {}
    # Nothing in the readings tells Wh from W, so both are named, as if they were hourly.
    for other in profile.units or (*UNITS.get(dimension(unit) or "", ()), *alternatives(unit)):
        factor, shift = conversion(other, unit, 3600) or (1.0, 0.0)
        # Where levels vary widely, only a prefix makes a difference that can be told.
        is_prefixed = round(log10(factor), 6) in (-6, -3, 3, 6)
        if (profile.units or is_prefixed) and (round(factor, 6), shift) != (1, 0):
            related[other] = factor, shift
    return related
