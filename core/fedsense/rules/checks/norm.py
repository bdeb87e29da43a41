"""Bounds on how far one update may move the model, set by the round's median."""

from collections.abc import Sequence
from typing import ClassVar

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE, median
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record


class NormCheck(Record):
    name: ClassVar[str] = "norm"
    needs_reference: ClassVar[bool] = False

    clip_percent: int = 150
    refuse_percent: int = 250

    def measure(self, scene: Scene) -> Figures:
        return {}  # Every measurement has a norm.

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        norms = [case.measurement.exact["norm"] for case in cases]
        largest = median(norms) * self.refuse_percent // 100
        return [
            Finding(Reason.TOO_LARGE) if norm > largest else Finding(scale=scale)
            for norm, scale in zip(norms, clipping_scales(norms, self.clip_percent), strict=True)
        ]


def clipping_scales(norms: Sequence[int], percent_of_median: int) -> list[int]:
    bound = median(norms) * percent_of_median // 100
    return [min(bound * ONE // norm, ONE) for norm in norms]
