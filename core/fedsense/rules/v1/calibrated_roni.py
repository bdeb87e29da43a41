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
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import CEILING, ONE, median
from fedsense.rules.v1.class_split import is_split
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import NARROWEST, Limit, centre_and_spread, sparing_the_few, weigh
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5
# How far behind the median course harm counts in full, and its share for those not behind.
_FAR_BEHIND, _LEAST_SHARE = 3 * ONE // 10, 2 * ONE // 5
_FORWARD = ONE // 6
_HELPED, _DOUBTED = "helped/", "doubted/"
_MOST_HELP, _CLEAR_HARM = ONE // 10, ONE // 25
_TRUST_IN_DOUBT = ONE // 8
# Where a first update usually helps this much, an unclear course is due to a codec, not to skew.
_QUICK_START = 2 * ONE // 5


class CalibratedRoni(Record):
    name: ClassVar[str] = "roni"
    needs_reference: ClassVar[bool] = True

    clip_percent: PositiveInt = CLIP_PERCENT
    limit: Limit = Limit(spreads=3, least_percent=25)
    widest_percent: PositiveInt = 200

    def measure(self, context: RoundContext) -> Figures:
        scales = clipping_scales(context.norms, self.clip_percent)
        base = context.base.floats
        factors = [dict.fromkeys(base, scale / ONE) for scale in scales]
        before = context.evaluator.loss(base, forgive_skew=True)
        after = np.array(context.losses(base, factors, forgive_skew=True))
        harm = np.log(after + _LEAST_LOSS) - np.log(before + _LEAST_LOSS)
        latitude, course = context.evaluator.kind.latitude, similarity_in(context).course
        # A split crowd has no course to fall behind.
        farthest = 0 if similarity_in(context).split else _FAR_BEHIND
        lag = (median(course.tolist()) - course).clip(0, farthest)
        figures = {"harm": harm / latitude, "course": course, "habit": similarity_in(context).habit}
        # A kind with latitude has made that allowance already.
        return figures | ({"lag": lag} if latitude == 1 else {})

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        harms = [case.measurement.approximate["harm"] for case in cases]
        centre, spread = centre_and_spread(harms)
        reach = self.limit.reach(spread)
        if not tally and _has_no_course(cases, centre):
            starts = zip(cases, harms, strict=True)
            tally |= {_DOUBTED + case.name: 1 for case, harm in starts if harm > _CLEAR_HARM}
        tally |= {
            _HELPED + case.name: 1 for case, harm in zip(cases, harms, strict=True) if harm < 0
        }
        doubted = _still_doubted(cases, tally)
        # In a split crowd, the holders of a hard class start as badly, so doubt costs only weight.
        accused = set() if is_split(cases) else doubted
        tally |= {case.name: NARROWEST for case in cases if case.name in accused}
        excesses = [
            (harm - min(centre, 0)) * ONE // reach
            if case.name in accused
            else _excess(case, centre, reach, tally)
            for case, harm in zip(cases, harms, strict=True)
        ]
        findings = sparing_the_few(
            weigh(cases, excesses, tally, Reason.HARMFUL, self.widest_percent)
        )
        for at, case in enumerate(cases):
            if harms[at] == CEILING:
                findings[at] = Finding(Reason.OUT_OF_RANGE)
            elif case.name in doubted:
                findings[at] = findings[at]._replace(trust=_TRUST_IN_DOUBT)
        return findings


def _has_no_course(cases: Sequence[MeasuredUpdate], centre: int) -> bool:
    """Where people hold different classes, the first round has no course to judge by. Whoever then
    harms the untrained classifier is doubted: little weight, and no allowance."""
    figures = [case.measurement.exact for case in cases]
    unclear = "lag" in figures[0] and median([it["course"] for it in figures]) <= _FORWARD
    return is_split(cases) or (unclear and -_QUICK_START < centre < -_MOST_HELP)


def _still_doubted(cases: Sequence[MeasuredUpdate], tally: Tally) -> set[str]:
    """Later on, honest harm is as large as a flipped update's, so passing clears nobody. Helping
    does, and so does sending something new, as a mended sensor would."""
    doubted = [case for case in cases if _DOUBTED + case.name in tally]
    usual_habit = median([case.measurement.exact["habit"] for case in cases]) if doubted else 0
    for case in doubted:
        if _HELPED + case.name in tally or 2 * case.measurement.exact["habit"] < usual_habit:
            del tally[_DOUBTED + case.name]
    return {case.name for case in doubted if _DOUBTED + case.name in tally}


def _excess(case: MeasuredUpdate, centre: int, reach: int, tally: Tally) -> int:
    figures = case.measurement
    # On a forward course, helping less than the others is no harm.
    par = max(centre, 0) if figures.exact["course"] > _FORWARD else centre
    share = ONE
    if "lag" in figures.exact:
        # Where there are too few classes to measure a swap, it counts as slight.
        swap = figures.approximate.get("swap", _FAR_BEHIND // 4)
        lag, has_helped = figures.exact["lag"], _HELPED + case.name in tally
        doubt = min(lag, max(swap, 0)) if has_helped else min(2 * lag, _FAR_BEHIND)
        share = _LEAST_SHARE + (ONE - _LEAST_SHARE) * doubt // _FAR_BEHIND
    return (figures.approximate["harm"] - par) * share // reach
