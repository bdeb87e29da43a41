"""Reject on negative impact (RONI), measured against the round's peers instead of zero.

The reference is one more site, with quirks of its own. So harm to it counts in full only from an
update that also falls behind the crowd's course, and that confuses classes or whose author has
never helped.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.checks.norm import CLIP_PERCENT, clipping_scales
from fedsense.rules.integers import CEILING, ONE, median
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import Limit, centre_and_spread, sparing_the_few, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5
# How far behind the median course harm counts in full, and its share for those not behind.
_FAR_BEHIND, _LEAST_SHARE = 3 * ONE // 10, 2 * ONE // 5
_FORWARD = ONE // 6
_HELPED = "helped/"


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
        latitude, course = scene.evaluator.kind.latitude, scene.bearings.course
        lag = (median(course.tolist()) - course).clip(0, _FAR_BEHIND)
        # A kind with latitude has made that allowance already.
        return {"harm": harm / latitude, "course": course} | ({"lag": lag} if latitude == 1 else {})

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        harms = [case.measurement.approximate["harm"] for case in cases]
        centre, spread = centre_and_spread(harms)
        reach = self.limit.reach(spread)
        tally |= {
            _HELPED + case.name: 1 for case, harm in zip(cases, harms, strict=True) if harm < 0
        }
        excesses = [
            _excess(case, centre, reach, has_helped=_HELPED + case.name in tally) for case in cases
        ]
        findings = weigh(cases, excesses, tally, Reason.HARMFUL, self.widest_percent)
        return [
            Finding(Reason.OUT_OF_RANGE) if harm == CEILING else finding
            for harm, finding in zip(harms, sparing_the_few(findings), strict=True)
        ]


def _excess(case: Case, centre: int, reach: int, *, has_helped: bool) -> int:
    figures = case.measurement
    # On a forward course, helping less than the others is no harm.
    par = max(centre, 0) if figures.exact["course"] > _FORWARD else centre
    share = ONE
    if "lag" in figures.exact:
        # Where there are too few classes to measure a swap, it counts as slight.
        swap = figures.approximate.get("swap", _FAR_BEHIND // 4)
        lag = figures.exact["lag"]
        doubt = min(lag, max(swap, 0)) if has_helped else min(2 * lag, _FAR_BEHIND)
        share = _LEAST_SHARE + (ONE - _LEAST_SHARE) * doubt // _FAR_BEHIND
    return (figures.approximate["harm"] - par) * share // reach
