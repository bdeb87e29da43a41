"""Ways to be paid without training."""

import numpy as np
from pydantic import NonNegativeFloat

from fedsense_lab.attacks.base import Attack, Knowledge, Vector, noise_like


class FreeRide(Attack):
    """The last global change, jittered. Before there is one, noise of an honest length."""

    jitter: NonNegativeFloat = 0.3

    def forge(self, knowledge: Knowledge) -> Vector:
        if knowledge.previous.any():
            return knowledge.previous
        return noise_like(knowledge.own(), 1.0, knowledge.rng)


class Copy(Attack):
    """An honest participant's update of this round, drawn afresh each time."""

    def forge(self, knowledge: Knowledge) -> Vector:
        return np.asarray(knowledge.rng.choice(knowledge.honest()))
