"""Norm clipping that also refuses updates which are far too long.

As a model learns, most updates shrink, and those of people whom it fits badly do not. So an update
is too large only if it is long both for the round and for its author.
"""

from collections.abc import Sequence
from statistics import median_high

from pydantic import PositiveInt

from fedsense.rules.checks import Finding, Tally
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.thresholds import (
    Limit,
    allowing_for_noise,
    centre_and_spread,
    leeway,
    refusal,
)
from fedsense.rules.verdicts import MeasuredUpdate, Reason

# Training sometimes overshoots. Up to this excess, one such round is forgiven.
_SPIKE, _SPIKED = 3 * ONE, "spiked/"


class NormLimitCheck(NormCheck):
    limit: Limit = Limit(spreads=2, least_percent=80)
    # Of the author's recent lengths.
    own_percent: PositiveInt = 150

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        norms = [case.measurement.exact["norm"] for case in cases]
        usual, (_, spread) = median_high(norms), centre_and_spread(norms, 50)
        usual_rows = median([case.rows for case in cases])
        # More rows mean more steps in an epoch. The update is clipped all the same.
        excesses = [
            (norm * ONE // leeway(case.rows, usual_rows) - usual)
            * ONE
            // self.limit.reach(spread, usual)
            for case, norm in zip(cases, norms, strict=True)
        ]
        return [
            self._find(case, excess, tally)._replace(scale=clipped.scale)
            for case, excess, clipped in zip(
                cases, allowing_for_noise(cases, excesses), super().judge(cases, tally), strict=True
            )
        ]

    def _find(self, case: MeasuredUpdate, excess: int, tally: Tally) -> Finding:
        """The tally holds each author's fading longest, or 0 if it has never passed."""
        norm, own, spiked = (
            case.measurement.exact["norm"],
            tally.get(case.name),
            _SPIKED + case.name,
        )
        # Whoever has only ever been refused must come clearly inside the limit.
        limit = 5 * ONE // 8 if own == 0 else ONE
        if excess <= limit or 100 * norm <= self.own_percent * (own or 0):
            tally[case.name] = max(norm, (own or 0) * 7 // 8)
            tally.pop(spiked, None)
            return Finding()
        if own and excess <= _SPIKE and spiked not in tally:
            tally[spiked] = 1
            return Finding()
        # A lasting change, such as new readings, is accepted in the end.
        tally[case.name] = (own or 0) * 33 // 32
        return refusal(Reason.TOO_LARGE, excess, limit)
