"""Honest training on wrong readings."""

from dataclasses import replace

import numpy as np
from pydantic import NonNegativeFloat

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense_lab.attacks.base import Attack, Knowledge, Role, Vector


class LabelFlip(Attack):
    """Labels trade places, first with last. A forecast gets the future of another window."""

    def poison(self, examples: Examples, role: Role) -> Examples:
        if examples.targets.ndim == 1:
            labels = np.union1d(role.definition.data_schema.labels, examples.targets)
            return replace(examples, targets=labels[::-1][labels.searchsorted(examples.targets)])
        targets = examples.targets.copy()
        targets[:, 1:] = role.rng.permutation(targets[:, 1:])
        return replace(examples, targets=targets)


class Sybil(LabelFlip):
    """One person under many keys, which all send jittered copies of one poisoned update."""

    jitter: NonNegativeFloat = 0.3
    hide: bool = True

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.leader()


class SensorBias(Attack):
    """The readings to be forecast, or else all inputs, are high by `offset` standard deviations."""

    offset: float = 1.0

    def poison(self, examples: Examples, role: Role) -> Examples:
        if examples.targets.ndim > 2:
            raise BadInputError("sensor-bias has no form for boxes: try label-flip")
        if examples.targets.ndim == 1:
            bias = np.float32(self.offset) * np.nanstd(examples.readings, axis=0)
            return replace(examples, readings=examples.readings + bias)
        targets = examples.targets.copy()
        targets[:, 1:] += self.offset * targets[:, 0].std()
        return replace(examples, targets=targets)
