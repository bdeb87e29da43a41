"""A bonus by truncated Shapley value: what an update adds on joining others, over many orders."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.context import RoundContext
from fedsense.rules.payout.bonus import Bonus, ByFold, SubsetLosses
from fedsense.spec.seeds import derive


class Shapley(Bonus):
    title: ClassVar[str] = "A bonus by Shapley value"
    summary: ClassVar[str] = "A steadier bonus where data differ, for eight times the appraising."

    # Those who join an order later than this add nothing. Cutting off by a tolerance instead
    # would let two machines stop at different places.
    depth: int = Field(8, ge=1, le=64)

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        return [float(worth) for (worth,) in self.worth_by_fold(context, scales, 1)]

    def worth_by_fold(self, context: RoundContext, scales: Sequence[float], folds: int) -> ByFold:
        """Updates sit in a ring, and an order runs from each in both directions.

        So each update takes each place equally often, at `depth` evaluations an update. The
        result is the Shapley value times the number of updates, and exact for up to three.
        """
        count, depth = len(scales), min(self.depth, len(scales))
        if context.reference is None or count == 1:
            return np.zeros((count, folds))
        root = context.base.tree.root
        ring = sorted(range(count), key=lambda at: derive("shapley", root, context.names[at]))
        subsets = SubsetLosses(context, scales, folds)
        # The loss with `size` neighbours in the ring, from position `first` on.
        losses = np.full((count, depth + 1, folds), subsets.loss(subsets.empty(), 0))
        for first in range(count):
            total = subsets.empty()
            for size in range(1, depth + 1):
                total = subsets.joined(total, ring[(first + size - 1) % count])
                losses[first, size] = subsets.loss(total, size)

        worth = np.zeros((count, folds))
        for size in range(1, depth + 1):
            as_last = np.roll(losses[:, size - 1] - losses[:, size], size - 1, axis=0)
            as_first = np.roll(losses[:, size - 1], -1, axis=0) - losses[:, size]
            worth[ring] += (as_last + as_first) / 2
        return worth
