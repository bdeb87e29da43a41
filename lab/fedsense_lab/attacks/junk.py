"""Honest training on files that hold no real readings of their owner's."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from fedsense.data.examples import Examples
from fedsense.data.features import column_names
from fedsense.errors import BadInputError
from fedsense_lab.attacks.base import Attack, Role

Readings = NDArray[np.float32]

_SHORTEST_PERIOD, _LONGEST_PERIOD = 6, 200
_WAVES = 3
_STUCK_RUN = 100


class Shuffled(Attack):
    """Its own rows in a random order, which parts them from their labels and their futures."""

    def poison(self, examples: Examples, role: Role) -> Examples:
        own = examples.compact()
        return _with_readings(own, role.rng.permutation(own.readings), role)


class Invented(Attack):
    """Smooth waves with the mean and spread of its own readings, and `noise` times that spread."""

    noise: Annotated[float, Field(ge=0)] = 0.05

    def poison(self, examples: Examples, role: Role) -> Examples:
        own, rng = examples.compact(), role.rng
        steps, columns = own.readings.shape
        periods = np.geomspace(_SHORTEST_PERIOD, _LONGEST_PERIOD)
        turns = np.arange(steps)[:, None, None] / rng.choice(periods, (columns, _WAVES))
        waves = np.sin(2 * np.pi * (turns + rng.random((columns, _WAVES)))).sum(axis=2)
        series = waves / waves.std(axis=0) + self.noise * rng.standard_normal(waves.shape)
        readings = own.readings.mean(axis=0) + own.readings.std(axis=0) * series
        readings = readings.clip(own.readings.min(axis=0), own.readings.max(axis=0))
        return _with_readings(own, readings.astype(np.float32), role)


class StuckSensor(Attack):
    """Readings repeat one moment's, or for a `share` of the time the last one before each spell.
    Labels, which people give, stay as they were."""

    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def poison(self, examples: Examples, role: Role) -> Examples:
        own = examples.compact()
        rows = np.arange(len(own.readings))
        if self.share == 1:
            moment = own.starts[role.rng.integers(len(own))] + own.window // 2
            return _with_readings(own, own.readings[np.full_like(rows, moment)], role)
        is_stuck = (role.rng.random(len(rows)) < self.share)[rows // _STUCK_RUN]
        return _with_readings(own, own.readings[np.maximum.accumulate(rows * ~is_stuck)], role)


class WrongUnit(Attack):
    """Every reading is `factor` times what it should be."""

    factor: PositiveFloat = 1000.0

    def poison(self, examples: Examples, role: Role) -> Examples:
        factor, targets = np.float32(self.factor), examples.targets
        scaled = targets * factor if targets.ndim == 2 else targets
        return replace(examples, readings=examples.readings * factor, targets=scaled)


class OneFile(Attack):
    """One person under many keys. Each trains on a random `share` of the first one's examples,
    with `noise` times the readings' spread added to them."""

    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    noise: Annotated[float, Field(ge=0)] = 0.0

    def poison(self, examples: Examples, role: Role) -> Examples:
        file, rng = role.first_examples, role.rng
        own = file.take(np.flatnonzero(rng.random(len(file)) < self.share))
        if not self.noise:
            return own
        noise = rng.standard_normal(own.readings.shape) * np.nanstd(own.readings, axis=0)
        return replace(own, readings=(own.readings + self.noise * noise).astype(np.float32))


def _with_readings(examples: Examples, readings: Readings, role: Role) -> Examples:
    """A forecast's targets follow the new readings."""
    if examples.targets.ndim != 2:
        return replace(examples, readings=readings)
    data = role.definition.settings.data
    names = column_names(data, examples.categories)
    if data.target not in names:
        raise BadInputError("this attack needs a forecast whose target is one of its features")
    rows = examples.starts[:, None] + examples.window - 1 + np.arange(examples.targets.shape[1])
    targets = readings[rows.clip(max=len(readings) - 1), names.index(data.target)]
    return replace(examples, readings=readings, targets=targets)
