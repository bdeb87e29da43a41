"""Attacks that need no knowledge of anyone else."""

import numpy as np

from fedsense.wire.update import Section, Update
from fedsense_lab.attacks import Attack, Knowledge, Vector


class Scale(Attack):
    factor: float = 10.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own * np.float32(self.factor)


class SignFlip(Attack):
    factor: float = 1.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own * np.float32(-self.factor)


class Noise(Attack):
    """Gaussian noise, `factor` times as long as the attacker's honest update."""

    factor: float = 1.0

    def forge(self, knowledge: Knowledge) -> Vector:
        noise = knowledge.rng.standard_normal(len(knowledge.own), np.float32)
        return noise * np.float32(self.factor * np.sqrt(np.mean(knowledge.own**2)))


class NotANumber(Attack):
    """Integers have no NaN. The nearest is an exponent that overflows any float."""

    def tamper(self, update: Update) -> Update:
        return Update({name: Section(part.values, 255) for name, part in update.sections.items()})
