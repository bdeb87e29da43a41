"""Central privacy's clipping bound, which may follow a quantile of the updates (Andrew et al.)."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from typing import ClassVar

from fedsense.errors import BadInputError
from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.settings import TaskSettings
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS

# The one figure that such a round records, the same for all: a noisy count of short updates.
WITHIN = "within_bound"

_BOUND, _RELEASES = "bound", "releases"
# Past the longest, the sum would not be exact.
_SHORTEST, _LONGEST = 2**10, 2**31 - 1


class ClippingBound:
    """A check that refuses nobody. The bound is public state, so that anyone can replay it."""

    name: ClassVar[str] = "clipping"
    needs_reference: ClassVar[bool] = False

    def __init__(self, settings: TaskSettings) -> None:
        self._privacy, self._rounds = settings.privacy, settings.rounds
        self.adapts = settings.privacy.clipping == "adaptive"

    def bound(self, method_state: MethodState) -> int:
        return method_state.get(_BOUND, in_units(self._privacy.clip))

    def measure(self, context: RoundContext) -> Figures:
        return {}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        method_state[_RELEASES] = method_state.get(_RELEASES, 0) + 1
        if method_state[_RELEASES] > self._rounds:
            raise BadInputError(f"the task's epsilon covers only {self._rounds} rounds")
        first = updates[0].measurement
        says_more = first.approximate or first.exact.keys() != ({WITHIN} if self.adapts else set())
        if says_more or any(update.measurement != first for update in updates):
            raise BadInputError("central privacy allows no measurement of an update to be public")
        if self.adapts:
            within = min(max(first.exact[WITHIN], 0), len(updates))
            # Decimal's exponential is correctly rounded, so every machine gets the same.
            with localcontext(Context(prec=28)):
                excess = Decimal(within) / len(updates) - Decimal(self._privacy.clip_quantile)
                moved = (
                    self.bound(method_state) * (-Decimal(self._privacy.clip_rate) * excess).exp()
                )
            method_state[_BOUND] = min(max(int(moved), _SHORTEST), _LONGEST)
        return [Finding()] * len(updates)


def in_units(length: float) -> int:
    return round(math.ldexp(length, FRACTION_BITS[WEIGHTS]))
