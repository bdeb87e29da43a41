"""The mean of updates that are clipped in exact integers, with Gaussian noise on their sum."""

import math
from collections.abc import Sequence
from hashlib import sha256
from typing import ClassVar

import numpy as np

from fedsense.errors import FedsenseError
from fedsense.privacy.central import Calibration
from fedsense.privacy.noise import Noise
from fedsense.rules.aggregation import SHARE_BITS, Sum, Term
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.spec.settings import TaskSettings
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS
from fedsense.wire.update import Update

# The largest bound with which the sum stays exact.
LONGEST = 2**31 - 1


class NoisyMean:
    """What the public rules see. Only a `Release`, which knows the round's bound, can sum."""

    linear: ClassVar[bool] = False
    by_rows: ClassVar[bool] = False

    def sum(self, terms: Sequence[Term]) -> Sum:
        raise FedsenseError("the sum of a task with central privacy cannot be had without noise")


class Release:
    """All that a round makes known of its updates: a noisy sum, and perhaps a noisy count.

    The noise is keyed by every update's sealed salt. So the task's key can replay it, and all the
    others together cannot work it out, as they lack the salt of the one who is protected.
    """

    def __init__(self, settings: TaskSettings, updates: Sequence[Update], bound: int) -> None:
        """`bound` is in the model's units."""
        self._calibration, self._updates, self._bound = Calibration(settings), updates, bound
        self._salts = b"".join(sorted(update.salt for update in updates))
        self._lengths = [_length(update) for update in updates]

    def count_within(self) -> int:
        within = sum(
            length << update.sections[WEIGHTS].exponent <= self._bound
            for update, length in zip(self._updates, self._lengths, strict=True)
        )
        noise = self._noise("count").gaussian(1, self._calibration.count_noise)
        return within + round(float(noise[0]))

    def clipped_sum(self) -> Sum:
        """No update adds more than its equal share of the bound."""
        size = len(self._updates[0].sections[WEIGHTS].values)
        longest = self._share * int(self._bound * self._calibration.longest_upload(size))
        terms = []
        for update, length in zip(self._updates, self._lengths, strict=True):
            weight = min(self._share << update.sections[WEIGHTS].exponent, longest // length)
            terms.append(Term(update, dict.fromkeys(update.sections, 0) | {WEIGHTS: weight}))
        return FedAvg().sum(terms)

    def noisy_sum(self) -> Sum:
        total = self.clipped_sum().sections
        multiple = self._calibration.coordinator_noise(len(self._updates))
        noise = self._noise("sum").gaussian(
            len(total[WEIGHTS]), multiple * self._bound * self._share
        )
        # Rounding before adding to an integer is the same as rounding after.
        whole = np.rint(noise.clip(-(2**62), 2**62)).astype(np.int64)
        return Sum({**total, WEIGHTS: total[WEIGHTS] + whole})

    @property
    def _share(self) -> int:
        return (1 << SHARE_BITS) // len(self._updates)

    def _noise(self, purpose: str) -> Noise:
        return Noise(sha256(f"fedsense/1 noise {purpose} ".encode() + self._salts).digest())


def in_units(length: float) -> int:
    return round(math.ldexp(length, FRACTION_BITS[WEIGHTS]))


def _length(update: Update) -> int:
    """Of its 16-bit values, rounded up, and never zero."""
    values = update.sections[WEIGHTS].values
    return math.isqrt(int(np.einsum("i,i", values, values, dtype=np.int64))) + 1
