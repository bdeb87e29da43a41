"""A bonus by how much worse the round would have been without the update."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np

from fedsense.rules.context import RoundContext
from fedsense.rules.payout.bonus import Bonus, ByFold, SubsetLosses


class Marginal(Bonus):
    title: ClassVar[str] = "A bonus for what an update adds"
    summary: ClassVar[str] = (
        "70% in equal shares, and 30% by how much each update helped the round."
    )

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        return leave_one_out(context, scales)


def leave_one_out(context: RoundContext, scales: Sequence[float]) -> list[float]:
    """The rise in the reference's loss without each accepted update, which `scales` shrink.

    Times the number of updates, so that the figure keeps its size as rounds grow.
    """
    return [float(worth) for (worth,) in leave_one_out_by_fold(context, scales, 1)]


def leave_one_out_by_fold(context: RoundContext, scales: Sequence[float], folds: int) -> ByFold:
    count = len(scales)
    if context.reference is None or count == 1:
        return np.zeros((count, folds))
    subsets = SubsetLosses(context, scales, folds)
    total = reduce(subsets.joined, range(count), subsets.empty())
    with_all = subsets.loss(total, count)
    return count * (subsets.losses_without_each(total) - with_all)
