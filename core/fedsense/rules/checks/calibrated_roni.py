"""Reject on negative impact (RONI), measured against the round's peers instead of zero."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.checks.norm import CLIP_PERCENT, clipping_scales
from fedsense.rules.integers import CEILING, ONE, percentile
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import Limit, centre_and_spread, in_good_standing, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5
_STEADY = ONE // 2
_CLEAR_GAIN, _MARGIN = 15 * ONE // 100, 3 * ONE // 100


class CalibratedRoni(Record):
    name: ClassVar[str] = "roni"
    needs_reference: ClassVar[bool] = True

    clip_percent: PositiveInt = CLIP_PERCENT
    limit: Limit = Limit(spreads=3, least_percent=25)
    widest_percent: PositiveInt = 200

    def measure(self, scene: Scene) -> Figures:
        scales = clipping_scales(scene.norms, self.clip_percent)
        base = scene.base.floats
        factors = [dict.fromkeys(base, scale / ONE) for scale in scales]
        before = scene.evaluator.loss(base, forgive_skew=True)
        after = np.array(scene.losses(base, factors, forgive_skew=True))
        harm = np.log(after + _LEAST_LOSS) - np.log(before + _LEAST_LOSS)
        return {
            "harm": harm / scene.evaluator.kind.latitude,
            "habit": scene.bearings.habit,
        }

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        harms = [case.measurement.approximate["harm"] for case in cases]
        centre, spread = centre_and_spread(harms)
        reach = strict = self.limit.reach(spread)
        if centre < -_CLEAR_GAIN:
            # While updates clearly help, and the best agree on how much, only those who have passed
            # before may do harm.
            agreement = self.limit.spreads * (centre - percentile(harms, 10))
            strict = min(reach, max(_MARGIN - centre, agreement))
        excesses = [
            (harm - centre) * ONE // (reach if in_good_standing(case, tally) else strict)
            for case, harm in zip(cases, harms, strict=True)
        ]
        steady = _steady(cases, tally)
        findings = weigh(cases, excesses, tally, Reason.HARMFUL, self.widest_percent, steady)
        return [
            Finding(Reason.OUT_OF_RANGE) if harm == CEILING else finding
            for harm, finding in zip(harms, findings, strict=True)
        ]


def _steady(cases: Sequence[Case], tally: Tally) -> set[str]:
    """Those who once helped, and have sent updates like their earlier ones ever since.

    The model never learns from someone whom it refuses, so their harm would never fall.
    """
    steady = set()
    for case in cases:
        key, figures = f"steady/{case.name}", case.measurement
        unbroken = tally.pop(key, 0) and figures.exact["habit"] >= _STEADY
        if unbroken or figures.approximate["harm"] < 0:
            tally[key] = 1
            steady.add(case.name)
    return steady
