"""How the default's checks turn a figure into a refusal.

A figure's *excess*, in millionths, is 0 where it is typical of the round and 1 at the limit.
"""

from collections.abc import Collection, Sequence
from math import isqrt

from pydantic import PositiveInt

from fedsense.rules.checks import Finding, Tally
from fedsense.rules.integers import ONE, median, percentile
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

# In smaller rounds than this, what is typical is itself in doubt.
_CROWD = 6
_LEAST_TRUST = ONE // 5
_ROUNDS_TO_WIDEST = 8
_STEP, _NARROWEST = ONE // 8, 5 * ONE // 8


class Limit(Record):
    """The larger of `spreads` and `least_percent` of a unit, above the round's centre."""

    spreads: PositiveInt
    least_percent: PositiveInt

    def reach(self, spread: int, unit: int = ONE) -> int:
        return max(self.spreads * spread, unit * self.least_percent // 100, 1)

    def excesses(self, values: Sequence[int], unit: int = ONE) -> list[int]:
        centre, spread = centre_and_spread(values)
        return [(value - centre) * ONE // self.reach(spread, unit) for value in values]


def centre_and_spread(values: Sequence[int], percent: int = 35) -> tuple[int, int]:
    """The 35th percentile is the middle of the honest when 30% of the values are too high."""
    centre = percentile(values, percent)
    return centre, median([abs(value - centre) for value in values]) * 3 // 2


def leeway(ratio_of: int, to: int) -> int:
    """The square root of a ratio of rows, in millionths, held between 1 and 2."""
    return min(max(isqrt(ratio_of * ONE**2 // max(to, 1)), ONE), 2 * ONE)


def trust(excess: int) -> int:
    """Weight falls from an excess of a half, so that passing narrowly achieves little."""
    return min(max(2 * (ONE - excess), _LEAST_TRUST), ONE)


def in_good_standing(case: Case, tally: Tally) -> bool:
    return tally.get(case.name, ONE) > ONE


def weigh(
    cases: Sequence[Case],
    excesses: Sequence[int],
    tally: Tally,
    reason: Reason,
    widest: int,
    steady: Collection[str] = (),
) -> list[Finding]:
    """Honest people who differ drift away from the crowd, where attackers start outside it or jump.

    So each round passed widens a person's limit, up to `widest` percent, and each refusal narrows
    it. Staying away changes nothing. The `steady` send what they always have: if that once passed,
    they only drifted faster than their limit grew, and it goes on growing.
    """
    usual_rows = median([case.rows for case in cases])
    findings = []
    most = ONE * widest // 100
    widening = max((most - ONE) // _ROUNDS_TO_WIDEST, _STEP)
    for case, excess in zip(cases, excesses, strict=True):
        # Little data makes a noisy update, which has little weight too.
        excess = excess * ONE // leeway(usual_rows, case.rows)
        excess = excess * min(len(cases), _CROWD) // _CROWD
        limit = tally.get(case.name, ONE)
        refused = excess > limit
        drifted = case.name in steady and limit > ONE and excess <= most
        narrows = refused and not drifted
        tally[case.name] = (
            max(limit - _STEP, _NARROWEST) if narrows else min(limit + widening, most)
        )
        # Just past the limit, the cause may well be an honest difference.
        blame = narrows and 2 * excess > 3 * limit
        findings.append(
            Finding(reason, blame) if refused else Finding(trust=trust(excess * 4 // 5))
        )
    return findings
