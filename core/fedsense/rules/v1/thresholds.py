"""How the default's checks turn a figure into a refusal.

A figure's *excess*, in millionths, is 0 where it is typical of the round and 1 at the limit.
"""

from collections.abc import Sequence
from math import isqrt

from pydantic import PositiveInt

from fedsense.rules.checks import Finding, MethodState
from fedsense.rules.integers import ONE, median, middle_two_thirds, percentile, spread_about
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# In smaller rounds than this, what is typical is itself in doubt.
_FULL_ROUND = 6
_LEAST_TRUST = ONE // 5
_STEP, NARROWEST = ONE // 8, 5 * ONE // 8
# This share of a round can do little harm, even if all of it is attackers.
_FEW = ONE // 10


class Limit(Record):
    """The larger of `spreads` and `least_percent` of a unit, above the round's centre."""

    spreads: PositiveInt
    least_percent: PositiveInt

    def reach(self, spread: int, unit: int = ONE) -> int:
        """The distance from the centre to the limit."""
        return max(self.spreads * spread, unit * self.least_percent // 100, 1)

    def excesses(self, values: Sequence[int]) -> list[int]:
        centre, spread = centre_and_spread(values)
        return [(value - centre) * ONE // self.reach(spread) for value in values]


def centre_and_spread(values: Sequence[int], percent: int = 35) -> tuple[int, int]:
    """The 35th percentile is the middle of the honest when 30% of the values are too high."""
    centre = percentile(values, percent)
    return centre, spread_about(values, centre)


def middle_and_spread(values: Sequence[int]) -> tuple[int, int]:
    """For values that may be too high or too low: those of the two thirds nearest the median."""
    nearest = middle_two_thirds(values)
    return median(nearest), spread_about(nearest, median(nearest))


def rows_allowance(ratio_of: int, to: int) -> int:
    """The square root of a ratio of rows, in millionths, held between 1 and 2."""
    return min(max(isqrt(ratio_of * ONE**2 // max(to, 1)), ONE), 2 * ONE)


def trust(excess: int) -> int:
    """Weight falls from an excess of a half, so that passing narrowly achieves little."""
    return min(max(2 * (ONE - excess), _LEAST_TRUST), ONE)


def restore_trust_if_few(findings: Sequence[Finding]) -> list[Finding]:
    """The model needs honest outliers, so lost trust is given back if few lose any: all of it up to
    a tenth of the round's total, and none from two tenths."""
    doubts = sum(ONE - finding.trust for finding in findings) // len(findings)
    share = min(max(doubts - _FEW, 0), _FEW)
    return [it._replace(trust=ONE - (ONE - it.trust) * share // _FEW) for it in findings]


def judge_by_own_limit(
    updates: Sequence[MeasuredUpdate],
    excesses: Sequence[int],
    method_state: MethodState,
    reason: Reason,
    widest: int,
) -> list[Finding]:
    """Each pass widens a person's limit, up to `widest` percent, and each refusal narrows it.

    Honest people with unusual data drift away from the others, while attackers start far off or
    jump. A missed round changes nothing.
    """
    findings = []
    for update, excess in zip(updates, discount_noise(updates, excesses), strict=True):
        limit = method_state.get(update.name, ONE)
        if excess > limit:
            method_state[update.name] = max(limit - _STEP, NARROWEST)
            findings.append(refusal(reason, excess, limit))
        else:
            method_state[update.name] = min(limit + _STEP, ONE * widest // 100)
            findings.append(Finding(trust=trust(excess * 4 // 5)))
    return findings


def judge_by_average(
    updates: Sequence[MeasuredUpdate],
    excesses: Sequence[int],
    method_state: MethodState,
    reason: Reason,
    start: int = ONE // 2,
) -> list[Finding]:
    """For faults that last, a moving average of someone's excesses is surer than one round's."""
    findings = []
    for update, excess in zip(updates, discount_noise(updates, excesses), strict=True):
        # Bounded, so that one odd round is soon forgotten and a repaired sensor soon paid.
        latest = min(max(excess, 0), 2 * ONE)
        level = method_state.get(update.name, start)
        level = method_state[update.name] = level + (latest - level) // (4 if level > ONE else 2)
        findings.append(refusal(reason, level, ONE) if level > ONE else Finding())
    return findings


def discount_noise(updates: Sequence[MeasuredUpdate], excesses: Sequence[int]) -> list[int]:
    """Few rows make a noisy update, of little weight too. Few updates make a noisy centre."""
    usual_rows, size = median([update.rows for update in updates]), min(len(updates), _FULL_ROUND)
    return [
        excess * ONE // rows_allowance(usual_rows, update.rows) * size // _FULL_ROUND
        for update, excess in zip(updates, excesses, strict=True)
    ]


def refusal(reason: Reason, excess: int, limit: int) -> Finding:
    """Just past the limit, the cause may well be an honest difference."""
    return Finding(reason, blame=2 * excess > 3 * limit)
