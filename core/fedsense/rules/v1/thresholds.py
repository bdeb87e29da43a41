"""How the default's checks turn a figure into a refusal.

A figure's *excess*, in millionths, is 0 where it is typical of the round and 1 at the limit.
"""

from collections.abc import Sequence
from math import isqrt

from pydantic import PositiveInt

from fedsense.rules.checks import Finding, Tally
from fedsense.rules.integers import ONE, core_of, median, percentile
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# In smaller rounds than this, what is typical is itself in doubt.
_CROWD = 6
_LEAST_TRUST = ONE // 5
_STEP, NARROWEST = ONE // 8, 5 * ONE // 8
# A share of a round that can do little harm, whoever it is.
_FEW = ONE // 10


class Limit(Record):
    """The larger of `spreads` and `least_percent` of a unit, above the round's centre."""

    spreads: PositiveInt
    least_percent: PositiveInt

    def reach(self, spread: int, unit: int = ONE) -> int:
        return max(self.spreads * spread, unit * self.least_percent // 100, 1)

    def excesses(self, values: Sequence[int]) -> list[int]:
        centre, spread = centre_and_spread(values)
        return [(value - centre) * ONE // self.reach(spread) for value in values]


def centre_and_spread(values: Sequence[int], percent: int = 35) -> tuple[int, int]:
    """The 35th percentile is the middle of the honest when 30% of the values are too high."""
    centre = percentile(values, percent)
    return centre, _spread(values, centre)


def middle_and_spread(values: Sequence[int]) -> tuple[int, int]:
    """For values that may be too high or too low: those of the two thirds nearest the median."""
    nearest = core_of(values)
    return median(nearest), _spread(nearest, median(nearest))


def _spread(values: Sequence[int], centre: int) -> int:
    return median([abs(value - centre) for value in values]) * 3 // 2


def leeway(ratio_of: int, to: int) -> int:
    """The square root of a ratio of rows, in millionths, held between 1 and 2."""
    return min(max(isqrt(ratio_of * ONE**2 // max(to, 1)), ONE), 2 * ONE)


def trust(excess: int) -> int:
    """Weight falls from an excess of a half, so that passing narrowly achieves little."""
    return min(max(2 * (ONE - excess), _LEAST_TRUST), ONE)


def sparing_the_few(findings: Sequence[Finding]) -> list[Finding]:
    """The model needs its outliers. Doubts cost no weight while they add up to a tenth of the
    round, and their full weight from two tenths."""
    doubts = sum(ONE - finding.trust for finding in findings) // len(findings)
    share = min(max(doubts - _FEW, 0), _FEW)
    return [it._replace(trust=ONE - (ONE - it.trust) * share // _FEW) for it in findings]


def weigh(
    cases: Sequence[MeasuredUpdate],
    excesses: Sequence[int],
    tally: Tally,
    reason: Reason,
    widest: int,
) -> list[Finding]:
    """Honest people who differ drift away from the crowd, where attackers start outside it or jump.

    So each round passed widens a person's limit, up to `widest` percent, and each refusal narrows
    it. Staying away changes nothing.
    """
    findings = []
    for case, excess in zip(cases, allowing_for_noise(cases, excesses), strict=True):
        limit = tally.get(case.name, ONE)
        if excess > limit:
            tally[case.name] = max(limit - _STEP, NARROWEST)
            findings.append(refusal(reason, excess, limit))
        else:
            tally[case.name] = min(limit + _STEP, ONE * widest // 100)
            findings.append(Finding(trust=trust(excess * 4 // 5)))
    return findings


def accumulate(
    cases: Sequence[MeasuredUpdate],
    excesses: Sequence[int],
    tally: Tally,
    reason: Reason,
    start: int = ONE // 2,
) -> list[Finding]:
    """For faults that last, a fading mean of someone's excesses is surer than any one of them."""
    findings = []
    for case, excess in zip(cases, allowing_for_noise(cases, excesses), strict=True):
        # Bounded, so that one odd round is soon forgotten and a mended sensor soon paid.
        latest = min(max(excess, 0), 2 * ONE)
        level = tally.get(case.name, start)
        level = tally[case.name] = level + (latest - level) // (4 if level > ONE else 2)
        findings.append(refusal(reason, level, ONE) if level > ONE else Finding())
    return findings


def allowing_for_noise(cases: Sequence[MeasuredUpdate], excesses: Sequence[int]) -> list[int]:
    """Few rows make a noisy update, of little weight too. Few updates make a noisy centre."""
    usual_rows, crowd = median([case.rows for case in cases]), min(len(cases), _CROWD)
    return [
        excess * ONE // leeway(usual_rows, case.rows) * crowd // _CROWD
        for case, excess in zip(cases, excesses, strict=True)
    ]


def refusal(reason: Reason, excess: int, limit: int) -> Finding:
    """Just past the limit, the cause may well be an honest difference."""
    return Finding(reason, blame=2 * excess > 3 * limit)
