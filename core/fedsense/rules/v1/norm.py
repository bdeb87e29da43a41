"""Norm clipping that also refuses updates which are far too long.

As a model learns, most updates shrink, and those of people whom it fits badly do not. So an update
is too large only if it is long both for the round and for its author.
"""

from collections.abc import Sequence
from statistics import median_high

from pydantic import PositiveInt

from fedsense.rules.checks import Finding, MethodState, personal_key
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.figures import exact
from fedsense.rules.v1.thresholds import (
    Limit,
    centre_and_spread,
    discount_noise,
    refusal,
    rows_allowance,
)
from fedsense.rules.verdicts import MeasuredUpdate, Reason

# Training sometimes overshoots. Up to this excess, one such round is forgiven.
_SPIKE = 3 * ONE


class NormLimitCheck(NormCheck):
    limit: Limit = Limit(spreads=2, least_percent=80)
    # An update within this percentage of its author's recent norms always passes.
    own_percent: PositiveInt = 150

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        norms = exact(updates, "norm")
        usual, (_, spread) = median_high(norms), centre_and_spread(norms, 50)
        usual_rows = median([update.rows for update in updates])
        # More rows mean more steps in an epoch. The update is clipped all the same.
        excesses = [
            (norm * ONE // rows_allowance(update.rows, usual_rows) - usual)
            * ONE
            // self.limit.reach(spread, usual)
            for update, norm in zip(updates, norms, strict=True)
        ]
        excesses, clipped = discount_noise(updates, excesses), super().judge(updates, method_state)
        return [
            self._find(update, excess, method_state)._replace(scale=clipping.scale)
            for update, excess, clipping in zip(updates, excesses, clipped, strict=True)
        ]

    def _find(self, update: MeasuredUpdate, excess: int, method_state: MethodState) -> Finding:
        """Its state holds a decaying maximum of each author's norms, or 0 if none has passed."""
        norm, own = update.measurement.exact["norm"], method_state.get(update.name)
        spiked = personal_key("spiked", update.name)
        # Whoever has only ever been refused must come clearly inside the limit.
        limit = 5 * ONE // 8 if own == 0 else ONE
        if excess <= limit or 100 * norm <= self.own_percent * (own or 0):
            method_state[update.name] = max(norm, (own or 0) * 7 // 8)
            method_state.pop(spiked, None)
            return Finding()
        if own and excess <= _SPIKE and spiked not in method_state:
            method_state[spiked] = 1
            return Finding()
        # A lasting change, such as new readings, is accepted in the end.
        method_state[update.name] = (own or 0) * 33 // 32
        return refusal(Reason.TOO_LARGE, excess, limit)
