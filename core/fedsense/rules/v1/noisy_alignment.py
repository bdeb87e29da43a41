"""Which way someone's updates head, where noise leaves each one's cosines too small to judge by.

A *heading* is an update's course plus its cosine with the sum of the round's others. Each round
adds to a sequential test, in millionths of a nat, between two accounts of a person: that their
headings centre on zero, as an honest outlier's might, or on the opposite of the typical one.
How much their updates help on the reference data is weighed in the same way.
"""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import middle_and_spread
from fedsense.rules.verdicts import MeasuredUpdate, Reason

# From this typical course, the course check sees well enough, and knows a minority when it does.
_CLEAR = ONE // 5
# Proof lasts, as a minority that set out with the crowd may honestly pull back later. The floor
# lets a mended sensor return.
_PROVEN, _REFUSED, _WORST = 5 * ONE, -5 * ONE, -20 * ONE
# A change in the logarithm of the loss that is too small to tell by.
_SLIGHT = ONE // 30
# Cosines come from sketches of at most this many values.
_SKETCH = 8191


class NoisyAlignmentCheck:
    name: ClassVar[str] = "heading"
    needs_reference: ClassVar[bool] = False

    def __init__(self, weights: int) -> None:
        # The spread of two cosines of pure noise, which a small round may understate.
        self._chance = isqrt(2 * ONE**2 // min(weights, _SKETCH))

    def measure(self, context: RoundContext) -> Figures:
        bearings = similarity_in(context)
        return {"course": bearings.course, "heading": bearings.course + bearings.others}

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        if median([case.measurement.exact["course"] for case in cases]) >= _CLEAR:
            return [Finding()] * len(cases)
        findings = []
        for case, evidence in zip(cases, self._evidence(cases), strict=True):
            if (record := tally.get(case.name, 0)) < _PROVEN:
                record = tally[case.name] = min(max(record + evidence, _WORST), _PROVEN)
            refusal = Finding(Reason.BACKWARDS, blame=evidence <= _REFUSED)
            findings.append(refusal if record <= _REFUSED else Finding())
        return findings

    def _evidence(self, cases: Sequence[MeasuredUpdate]) -> list[int]:
        ratios = _log_ratios([case.measurement.exact["heading"] for case in cases], self._chance)
        if "harm" not in cases[0].measurement.approximate:
            return ratios
        # Noise hardly moves the loss of a large model, where it drowns every cosine.
        helps = [-case.measurement.approximate["harm"] for case in cases]
        usual = median(helps)
        by_help = _log_ratios(helps, max(usual // 3, _SLIGHT))
        # The reference data vouches for whoever helps it as much as is usual.
        return [
            (ratio if own < usual else max(ratio, 0)) + more
            for ratio, own, more in zip(ratios, helps, by_help, strict=True)
        ]


def _log_ratios(figures: Sequence[int], least_spread: int) -> list[int]:
    """Of normal densities that centre on zero, and on the opposite of the typical figure."""
    typical, spread = middle_and_spread(figures)
    typical, spread = max(typical, 0), max(spread, least_spread)
    return [typical * (figure + typical // 2) * ONE // spread**2 for figure in figures]
