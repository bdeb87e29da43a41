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
from fedsense.rules.suspicion import NARROWEST, Limit, centre_and_spread, sparing_the_few, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5
# How far behind the median course harm counts in full, and its share for those not behind.
_FAR_BEHIND, _LEAST_SHARE = 3 * ONE // 10, 2 * ONE // 5
_FORWARD = ONE // 6
_HELPED, _DOUBTED = "helped/", "doubted/"
_MOST_HELP, _CLEAR_HARM = ONE // 10, ONE // 16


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
        if not tally and centre < -_MOST_HELP:
            for name in _false_starters(cases):
                tally[name], tally[_DOUBTED + name] = NARROWEST, 1
        tally |= {
            _HELPED + case.name: 1 for case, harm in zip(cases, harms, strict=True) if harm < 0
        }
        excesses = [_excess(case, centre, reach, tally) for case in cases]
        findings = weigh(cases, excesses, tally, Reason.HARMFUL, self.widest_percent)
        return [
            Finding(Reason.OUT_OF_RANGE) if harm == CEILING else finding
            for harm, finding in zip(harms, sparing_the_few(findings), strict=True)
        ]


def _false_starters(cases: Sequence[Case]) -> list[str]:
    """Where people hold different classes, the first round has no course to judge by. Whoever then
    harms an untrained classifier, which most help, gets no allowance until they help it too."""
    figures = [case.measurement for case in cases]
    if "lag" not in figures[0].exact or median([it.exact["course"] for it in figures]) > _FORWARD:
        return []
    return [case.name for case in cases if case.measurement.approximate["harm"] > _CLEAR_HARM]


def _excess(case: Case, centre: int, reach: int, tally: Tally) -> int:
    figures = case.measurement
    # On a forward course, helping less than the others is no harm.
    par = max(centre, 0) if figures.exact["course"] > _FORWARD else centre
    share = ONE
    has_helped = _HELPED + case.name in tally
    if "lag" in figures.exact and (has_helped or _DOUBTED + case.name not in tally):
        # Where there are too few classes to measure a swap, it counts as slight.
        swap = figures.approximate.get("swap", _FAR_BEHIND // 4)
        lag = figures.exact["lag"]
        doubt = min(lag, max(swap, 0)) if has_helped else min(2 * lag, _FAR_BEHIND)
        share = _LEAST_SHARE + (ONE - _LEAST_SHARE) * doubt // _FAR_BEHIND
    return (figures.approximate["harm"] - par) * share // reach
