"""Central privacy's aggregator: it wraps another, clips in exact integers, and adds noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import ClassVar

import numpy as np

from fedsense.privacy.central import Calibration
from fedsense.privacy.noise import Noise
from fedsense.rules.aggregation import SHARE_BITS, Aggregator, Sum, Term
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.update import Update


@dataclass(frozen=True)
class DPAggregator:
    """The noise is keyed by every update's sealed salt. So the task's key can replay it, and all
    the others together cannot work it out, as they lack the salt of the one who is protected."""

    linear: ClassVar[bool] = False
    by_rows: ClassVar[bool] = False

    inner: Aggregator
    calibration: Calibration
    # In the model's units.
    bound: int

    def sum(self, terms: Sequence[Term]) -> Sum:
        updates = [term.update for term in terms]
        total = self.clipped_sum(updates).sections
        deviation = self.calibration.coordinator_noise(len(updates)) * self.bound * _share(updates)
        noise = _noise("sum", updates).gaussian(len(total[WEIGHTS]), deviation)
        # Rounding before adding to an integer is the same as rounding after.
        whole = np.rint(noise.clip(-(2**62), 2**62)).astype(np.int64)
        return Sum({**total, WEIGHTS: total[WEIGHTS] + whole})

    def clipped_sum(self, updates: Sequence[Update]) -> Sum:
        """No update adds more than its equal share of the bound."""
        share, size = _share(updates), len(updates[0].sections[WEIGHTS].values)
        longest = share * int(self.bound * self.calibration.longest_upload(size))
        terms = []
        for update in updates:
            weight = min(share << update.sections[WEIGHTS].exponent, longest // _length(update))
            terms.append(Term(update, dict.fromkeys(update.sections, 0) | {WEIGHTS: weight}))
        return self.inner.sum(terms)

    def count_within(self, updates: Sequence[Update]) -> int:
        """How many need no clipping, with noise."""
        within = sum(_length(it) << it.sections[WEIGHTS].exponent <= self.bound for it in updates)
        noise = _noise("count", updates).gaussian(1, self.calibration.count_noise)
        return within + round(float(noise[0]))


def _share(updates: Sequence[Update]) -> int:
    return (1 << SHARE_BITS) // len(updates)


def _noise(purpose: str, updates: Sequence[Update]) -> Noise:
    salts = b"".join(sorted(update.salt for update in updates))
    return Noise(sha256(f"fedsense/1 noise {purpose} ".encode() + salts).digest())


def _length(update: Update) -> int:
    """Of its 16-bit values, rounded up, and never zero."""
    values = update.sections[WEIGHTS].values
    return math.isqrt(int(np.einsum("i,i", values, values, dtype=np.int64))) + 1
