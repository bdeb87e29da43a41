"""Attacks that need no knowledge of anyone else."""

from dataclasses import replace

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from fedsense.wire.update import Section, Update
from fedsense_lab.attacks.base import Attack, Knowledge, Vector, noise_like


class Scale(Attack):
    factor: float = 10.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own() * np.float32(self.factor)


class SignFlip(Attack):
    factor: float = 1.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own() * np.float32(-self.factor)


class OnOff(SignFlip):
    """Earns trust first, then flips its sign in bursts, with honest rounds between them."""

    factor: float = 2.0
    wait: NonNegativeInt = 5
    on: PositiveInt = 3
    off: NonNegativeInt = 3


class Noise(Attack):
    """Gaussian noise, `factor` times as long as the attacker's honest update."""

    factor: float = 1.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return noise_like(knowledge.own(), self.factor, knowledge.rng)


class NotANumber(Attack):
    """Integers have no NaN. The nearest is an exponent that overflows any float."""

    def tamper(self, update: Update) -> Update:
        sections = {name: Section(part.values, 255) for name, part in update.sections.items()}
        return replace(update, sections=sections)
