"""Bounds on how far one update may move the model, set by the round's median."""

from collections.abc import Sequence
from statistics import median_high
from typing import ClassVar

from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE, median
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import Limit, centre_and_spread, leeway, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

CLIP_PERCENT = 150


class NormCheck(Record):
    name: ClassVar[str] = "norm"
    needs_reference: ClassVar[bool] = False

    clip_percent: PositiveInt = CLIP_PERCENT
    limit: Limit = Limit(spreads=2, least_percent=80)
    widest_percent: PositiveInt = 300
    jump_percent: PositiveInt = 125

    def measure(self, scene: Scene) -> Figures:
        return {}  # Every measurement has a norm.

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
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
        findings = weigh(
            cases, excesses, tally, Reason.TOO_LARGE, self.widest_percent, self.jump_percent
        )
        scales = clipping_scales(norms, self.clip_percent)
        # Clipping takes the place of a loss of trust.
        return [
            it._replace(scale=scale, trust=ONE) for it, scale in zip(findings, scales, strict=True)
        ]


def clipping_scales(norms: Sequence[int], percent_of_median: int) -> list[int]:
    bound = median(norms) * percent_of_median // 100
    return [min(bound * ONE // norm, ONE) for norm in norms]
