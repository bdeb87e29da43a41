"""What a sound sensor may read, in any season and weather, given the task's reference."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedsense.data.faults.profiles import (
    ACCELERATION,
    AIR_PRESSURE,
    DUST,
    HUMIDITY,
    NARROW,
    OTHER,
    RAIN,
    ROTATION,
    SPEED,
    Profile,
    profile_of,
)
from fedsense.data.faults.signal import Signal
from fedsense.data.names import key
from fedsense.data.units import conversion
from fedsense.spec.data import ColumnSummary

# In °C: air anywhere that people live, as a 90th percentile and as one reading in the sun.
_AIR, _AIR_EXTREMES = (-45.0, 48.0), (-70.0, 75.0)
# In °C: how far place and weather, and then also the season, move a temperature.
_BY_PLACE, _BY_SEASON = 20.0, 55.0
_YEAR_DAYS = 300
_CALM_DAYS, _FORTNIGHT = 7, 14


@dataclass(frozen=True)
class Change:
    """`value * factor + shift`"""

    factor: float = 1.0
    shift: float = 0.0

    def __call__(self, value: float) -> float:
        return value * self.factor + self.shift


@dataclass(frozen=True)
class Expected:
    profile: Profile
    reference: ColumnSummary | None
    # The task's unit, or else the one that its reference seems to be in.
    unit: str | None
    # Only for a temperature whose reference is within the range of air.
    to_celsius: Change | None = None

    @classmethod
    def of(cls, name: str, unit: str | None, reference: ColumnSummary | None) -> Self:
        profile = profile_of(name, unit)
        if reference is None:
            return cls(profile if profile is RAIN else OTHER, None, unit)
        if profile.leap:
            for each in [unit] if unit else profile.units:
                found = (1.0, 0.0) if each == "°C" else conversion(each, "°C", None)
                change = Change(*found) if found else None
                if change and _AIR[0] < change(reference.low) <= change(reference.high) < _AIR[1]:
                    return cls(profile, reference, each, change)
        is_narrow = reference.low > 0.8 * reference.high > 0
        if profile is AIR_PRESSURE and is_narrow:
            unit = unit or ("hPa" if 700 < reference.median < 1100 else None)
        elif profile.is_steady or profile is OTHER:
            profile = NARROW if is_narrow else OTHER
        if not unit and profile in (SPEED, ACCELERATION, ROTATION):
            # Only readings above the reference's are noticed, and other units give larger numbers.
            unit = profile.units[0]
        elif not unit and DUST.fullmatch(key(name)) and 2 <= reference.high <= 2000:
            unit = "µg/m³"
        return cls(profile, reference, unit)

    @property
    def level(self) -> float:
        """The reference's 90th percentile, which lies about midway between two that it gives."""
        assert self.reference is not None
        low, median, high = self.reference.low, self.reference.median, self.reference.high
        return (median + high) / 2 if self.to_celsius else (abs(median) + max(high, -low)) / 2

    @property
    def limits(self) -> tuple[float, float] | None:
        """No single reading lies outside these."""
        if change := self.to_celsius:
            extremes = _AIR_EXTREMES[0], _AIR_EXTREMES[1] + self.profile.heat
            low, high = ((each - change.shift) / change.factor for each in extremes)
            return low, high
        if not self.reference or not self.level or self.profile is RAIN:
            return None
        if self.profile.is_steady:
            return self.level / self.profile.lower / 1.5, self.level * self.profile.higher * 1.5
        most = 4 * self.level * self.profile.higher
        return (-most if self.reference.low < 0 else -4 * self.level), most

    def is_possible_temperature(self, part: Signal, change: Change) -> bool:
        if not self.to_celsius:
            return False
        return _AIR[0] <= self.to_celsius(change(part.usual[1])) <= _AIR[1] + self.profile.heat

    def rests_at(self, value: float) -> bool:
        """Whether it is what night, calm, clean air or a full load may read for days."""
        usual = self.reference
        if self.profile.is_steady:
            return False
        if usual is None or value == 0:
            return value in (0, 100)
        if self.profile is HUMIDITY:
            return value >= usual.high * 0.97
        return self.profile is not RAIN and abs(value) <= max(usual.low, 0) + self.level / 20

    def distance(self, part: Signal, change: Change) -> float:
        """Of the part's level from the reference's, once changed. Past 1, no sound sensor's is."""
        seasonal = self._levels_in_season(part)
        if self.to_celsius:
            return self._in_degrees(part, change, seasonal)
        if not part.level or not self.level:
            return 0.0
        level, profile = change(part.level), self.profile
        # One calm month of the reference says little of how high another's readings go.
        lowest, highest = (
            min(seasonal or [self.level]),
            max(*seasonal or [self.level], self.level / 2),
        )
        higher, lower = profile.higher, profile.lower
        if seasonal and part.days >= _FORTNIGHT:
            higher = profile.higher_in_season or higher
        elif part.days < _CALM_DAYS and profile is SPEED:
            higher *= 2
        if part.days < _CALM_DAYS and profile in (OTHER, RAIN, SPEED):
            lower *= 2
        above, below = np.log(level / highest), np.log(lowest / level)
        return float(max(above / np.log(higher), below / np.log(lower), 0))

    def _in_degrees(self, part: Signal, change: Change, seasonal: list[float]) -> float:
        to_celsius = self.to_celsius
        assert to_celsius is not None
        low, high = (to_celsius(change(each)) for each in part.usual)
        by_place, by_season = _BY_PLACE + self.profile.heat, _BY_SEASON + self.profile.heat
        if seasonal:
            coolest, warmest = to_celsius(min(seasonal)), to_celsius(max(seasonal))
            allowed = by_place * (1.3 if part.days < _CALM_DAYS else 1)
            distance = max(high - warmest, coolest - high, 0) / allowed
        else:
            # A year of readings holds the reference's season, whichever that was.
            is_a_year = part.has_dates and part.days >= _YEAR_DAYS
            level = to_celsius(self.level)
            distance = max(low - level, level - high, 0) / (by_place if is_a_year else by_season)
        widest = by_season if part.days < _YEAR_DAYS / 2 else max(by_season, _AIR[1] - _AIR[0])
        is_possible = high - low <= widest and self.is_possible_temperature(part, change)
        return distance if is_possible else 1.01 + distance

    def _levels_in_season(self, part: Signal) -> list[float]:
        """The reference's in the part's months, if it has nearly all of them."""
        known = self.reference.months if self.reference and part.has_dates else {}
        if not known or not (self.to_celsius or self.profile.higher_in_season):
            return []
        counts = np.bincount(part.months, minlength=13)
        shared = [month for month in known if counts[month] and (known[month] or self.to_celsius)]
        return [known[m] for m in shared] if counts[shared].sum() >= 0.8 * len(part) else []
