"""Multi-Krum: keep the updates that lie closest to their nearest neighbours.

With f = n * attackers_percent // 100, an update's score is its summed squared distance to its n - f
- 2 nearest neighbours. The best n - f are kept, and ties go by address. ByzFL counts one neighbour
more than Flower and this do.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record


class KrumCheck(Record):
    name: ClassVar[str] = "krum"
    needs_reference: ClassVar[bool] = False

    attackers_percent: int = Field(30, ge=0, lt=50)

    def neighbours(self, count: int) -> int:
        return max(count - self._attackers(count) - 2, 1)

    def measure(self, context: RoundContext) -> Figures:
        """The root of each score, which keeps the order and fits a JSON number."""
        # Exact inner products, then only steps that IEEE 754 rounds alike on every machine.
        powers = np.array([1 << each.sections[WEIGHTS].exponent for each in context.updates], float)
        products = context.gram * np.outer(powers, powers)
        squares = np.diag(products)
        distances = np.maximum(squares[:, None] + squares - 2 * products, 0)
        # The nearest of all is the update itself.
        nearest = np.sort(distances)[:, 1 : 1 + self.neighbours(len(powers))]
        return {"krum": np.array([math.isqrt(int(math.fsum(row))) for row in nearest], np.int64)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        ranked = sorted(updates, key=lambda update: (update.measurement.exact["krum"], update.name))
        kept = {update.name for update in ranked[: len(updates) - self._attackers(len(updates))]}
        # The same share is dropped whoever takes part, so being dropped proves nothing.
        return [
            Finding(None if update.name in kept else Reason.OUTLYING, False) for update in updates
        ]

    def _attackers(self, count: int) -> int:
        return count * self.attackers_percent // 100
