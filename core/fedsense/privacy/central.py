"""The numbers of privacy at the coordinator. They follow from the spec alone.

Who takes part is public, so what is hidden is which readings they hold. Another participant's
readings in their place move the clipped sum by up to twice the bound.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedsense.privacy.accounting import gaussian_epsilon, gaussian_noise
from fedsense.privacy.noise import Noise
from fedsense.spec.settings import TaskSettings

# The share of each round's squared signal-to-noise ratio that adaptive clipping's count takes.
_COUNT_SHARE = 0.1
# Gaussian noise is longer than expected by this many deviations less than once in 10**21 draws.
_MARGIN = 10


@dataclass(frozen=True)
class Calibration:
    """Deviations are multiples of the clipping bound, for each coordinate."""

    settings: TaskSettings

    @cached_property
    def _round_noise(self) -> float:
        privacy = self.settings.privacy
        return gaussian_noise(privacy.budget, self.settings.rounds, privacy.delta)

    @property
    def sum_noise(self) -> float:
        adaptive = self.settings.privacy.clipping == "adaptive"
        return 2 * self._round_noise / math.sqrt(1 - _COUNT_SHARE * adaptive)

    @property
    def count_noise(self) -> float:
        """On the number of updates within the bound."""
        return self._round_noise / math.sqrt(_COUNT_SHARE)

    @cached_property
    def upload_noise(self) -> float:
        privacy = self.settings.privacy
        if privacy.upload_epsilon is None:
            return 0.0
        return 2 * gaussian_noise(privacy.upload_epsilon, self.settings.rounds, privacy.delta)

    def coordinator_noise(self, updates: int) -> float:
        """What the participants' own noise leaves to be added to the sum.

        Two thirds are relied on to add theirs and keep it secret. Where anyone may bring many keys,
        only the one who is protected is.
        """
        relied_on = 1 if self.settings.open else math.ceil(2 * updates / 3)
        return math.sqrt(max(self.sum_noise**2 - relied_on * self.upload_noise**2, 0))

    def longest_upload(self, size: int) -> float:
        """Noisy uploads are clipped only past this, which an honest one does not reach."""
        return 1 + self.upload_noise * (math.sqrt(size) + _MARGIN)

    def epsilon(self, rounds: int) -> float:
        privacy = self.settings.privacy
        spent = gaussian_epsilon(self._round_noise, rounds, privacy.delta)
        return min(spent, privacy.budget) if rounds <= self.settings.rounds else spent

    def noise_to_signal(self, size: int, updates: int) -> float:
        """The length of a round's noise, over the longest that its sum of updates can be."""
        variance = self.coordinator_noise(updates) ** 2 + updates * self.upload_noise**2
        return math.sqrt(size * variance) / updates

    def crowd(self, size: int) -> int:
        """About how many updates a round needs before its noise is the shorter of the two."""
        return math.ceil(max(self.sum_noise * math.sqrt(size), self.upload_noise**2 * size))

    def before_upload(self, change: NDArray[np.float32]) -> NDArray[np.float32]:
        """Clipped and with noise, if the task has participants add any."""
        if not self.upload_noise:
            return change
        bound, exact = self.settings.privacy.clip, change.astype(np.float64)
        clipped = exact * (bound / max(float(np.linalg.norm(exact)), bound))
        noise = Noise().gaussian(len(change), self.upload_noise * bound)
        return (clipped + noise).astype(np.float32)
