"""Honest training on wrong readings."""

from dataclasses import replace

import numpy as np

from fedsense.data.examples import Examples
from fedsense_lab.attacks import Attack


class LabelFlip(Attack):
    """Labels trade places, first with last. A forecast gets the future of another window."""

    def poison(self, examples: Examples, rng: np.random.Generator) -> Examples:
        if examples.targets.ndim == 1:
            labels, places = np.unique(examples.targets, return_inverse=True)
            return replace(examples, targets=labels[::-1][places])
        targets = examples.targets.copy()
        targets[:, 1:] = rng.permutation(targets[:, 1:])
        return replace(examples, targets=targets)


class SensorBias(Attack):
    """The readings to be forecast, or else all inputs, are high by `offset` standard deviations."""

    offset: float = 1.0

    def poison(self, examples: Examples, rng: np.random.Generator) -> Examples:
        if examples.targets.ndim == 1:
            bias = np.float32(self.offset) * np.nanstd(examples.readings, axis=0)
            return replace(examples, readings=examples.readings + bias)
        targets = examples.targets.copy()
        targets[:, 1:] += self.offset * targets[:, 0].std()
        return replace(examples, targets=targets)


class StuckSensor(Attack):
    """Every reading repeats one moment's. Labels, which people give, stay as they were."""

    def poison(self, examples: Examples, rng: np.random.Generator) -> Examples:
        moment = rng.integers(len(examples))
        reading = examples.readings[examples.starts[moment] + examples.window // 2]
        stuck = replace(examples, readings=np.tile(reading, (len(examples.readings), 1)))
        if examples.targets.ndim == 1:
            return stuck
        return replace(stuck, targets=np.full_like(examples.targets, examples.targets[moment, 0]))
