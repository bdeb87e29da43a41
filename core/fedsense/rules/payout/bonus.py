"""A base share and a bonus: what the rules that measure worth have in common."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from fedsense.rules.checks import MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median, spread_about
from fedsense.rules.payout import PayoutContext, RoundTerms
from fedsense.rules.payout.rule import PayoutRule
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats

# The last axis runs over the folds of the reference.
ByFold = NDArray[np.float64]

# In millionths of the loss: ten times what an audit tolerates, so rounding cannot slant pay.
SPREAD_FLOOR = 1000
# Stands for a loss that is larger, or not finite.
_WORST_LOSS = 1e4


class Bonus(PayoutRule):
    bonus_percent: int = Field(30, ge=0, le=30)
    # Worth is noisy. The bonus is nil this many spreads below the median, and double as far above.
    spreads: int = Field(4, ge=1, le=100)

    def assured(self, terms: RoundTerms) -> list[int]:
        return [terms.budget * (100 - self.bonus_percent) // 100 // terms.places]

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        return self.split(context.funds, context.worth)

    def split(self, reward: int, worth: Sequence[int]) -> list[int]:
        count, pool = len(worth), reward * self.bonus_percent // 100
        claims = merits(worth, self.spreads)
        # Nobody's bonus is above twice the equal one, even where most claim little.
        total = max(sum(claims), count * max(claims) // 2)
        return [(reward - pool) // count + pool * claim // total for claim in claims]


def merits(worth: Sequence[int], spreads: int) -> list[int]:
    """`ONE` at the median worth, nil so many spreads below it, and double as far above."""
    centre = median(worth)
    spread = max(spread_about(worth, centre), SPREAD_FLOOR)
    lifts = [(value - centre) * ONE // (spreads * spread) for value in worth]
    return [ONE + min(max(lift, -ONE), ONE) for lift in lifts]


class SubsetLosses:
    """The reference loss of the model with only some of the round's updates applied.

    Updates count equally and are brought to one length, so neither claiming more rows nor
    inflating an update raises its worth.
    """

    def __init__(self, context: RoundContext, scales: Sequence[float], folds: int = 1) -> None:
        self._context, self._folds = context, folds
        length = median([round(n * scale) for n, scale in zip(context.norms, scales, strict=True)])
        whole = dict.fromkeys(context.base.sizes, 1.0)
        self._factors = [whole | {WEIGHTS: length / norm} for norm in context.norms]

    def empty(self) -> Floats:
        return {name: np.zeros_like(values) for name, values in self._context.base.floats.items()}

    def joined(self, total: Floats, index: int) -> Floats:
        """A sum of changes with one more update in it."""
        change = self._context.updates[index].floats(self._factors[index])
        return {name: np.add(part, total[name], out=part) for name, part in change.items()}

    def loss(self, total: Floats, members: int) -> ByFold:
        reference = self._context.evaluator
        outputs = reference.outputs(self._model(total, members))
        return _bounded(reference.fold_losses(outputs, self._folds))

    def losses_without_each(self, total: Floats) -> ByFold:
        """`total` is the sum of all the changes."""
        rest = len(self._factors) - 1
        factors = [{name: -part / rest for name, part in each.items()} for each in self._factors]
        return _bounded(self._context.fold_losses(self._model(total, rest), factors, self._folds))

    def losses_alone(self) -> ByFold:
        base = self._context.base.floats
        return _bounded(self._context.fold_losses(base, self._factors, self._folds))

    def _model(self, total: Floats, members: int) -> Floats:
        mean = {name: part / np.float32(max(members, 1)) for name, part in total.items()}
        return self._context.model_with(mean)


def _bounded(losses: ArrayLike) -> ByFold:
    return np.asarray(np.fmin(losses, _WORST_LOSS))
