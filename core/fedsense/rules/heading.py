"""Which way someone's updates head, where noise leaves each one's cosines too small to judge by.

A *heading* is an update's course plus its cosine with the sum of the round's others. Each round
adds to a sequential test, in millionths of a nat, between two accounts of a person: that their
headings centre on zero, as an honest outlier's might, or on the opposite of the typical one.
"""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE, median
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import middle_and_spread
from fedsense.rules.verdicts import Case, Reason

# From this typical course, the course check sees well enough, and knows a minority when it does.
_CLEAR = ONE // 5
# The bounds let a mended sensor return, and keep a long clean record from hiding a turn.
_BEST, _REFUSED, _WORST = 3 * ONE, -5 * ONE, -20 * ONE
# Cosines come from sketches of at most this many values.
_SKETCH = 8191


class HeadingCheck:
    name: ClassVar[str] = "heading"
    needs_reference: ClassVar[bool] = False

    def __init__(self, weights: int) -> None:
        # The spread of two cosines of pure noise, which a small round may understate.
        self._chance = isqrt(2 * ONE**2 // min(weights, _SKETCH))

    def measure(self, scene: Scene) -> Figures:
        bearings = scene.bearings
        return {"course": bearings.course, "heading": bearings.course + bearings.others}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        if median([case.measurement.exact["course"] for case in cases]) >= _CLEAR:
            return [Finding()] * len(cases)
        findings = []
        for case, evidence in zip(cases, self._evidence(cases), strict=True):
            record = tally[case.name] = min(max(tally.get(case.name, 0) + evidence, _WORST), _BEST)
            refusal = Finding(Reason.BACKWARDS, blame=evidence <= _REFUSED)
            findings.append(refusal if record <= _REFUSED else Finding())
        return findings

    def _evidence(self, cases: Sequence[Case]) -> list[int]:
        headings = [case.measurement.exact["heading"] for case in cases]
        typical, spread = middle_and_spread(headings)
        typical, spread = max(typical, 0), max(spread, self._chance)
        ratios = [typical * (heading + typical // 2) * ONE // spread**2 for heading in headings]
        # Where there is reference data, it vouches for whoever harms it no more than is usual.
        harms = [case.measurement.approximate.get("harm") for case in cases]
        usual = median([harm or 0 for harm in harms])
        return [
            ratio if harm is None or harm > usual else max(ratio, 0)
            for ratio, harm in zip(ratios, harms, strict=True)
        ]
