"""Norm clipping: no update may be much longer than the round's median."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.wire.records import Record

CLIP_PERCENT = 150


class NormCheck(Record):
    name: ClassVar[str] = "norm"
    needs_reference: ClassVar[bool] = False

    clip_percent: PositiveInt = CLIP_PERCENT

    def measure(self, context: RoundContext) -> Figures:
        return {}  # Every measurement has a norm.

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        norms = [update.measurement.exact["norm"] for update in updates]
        return [Finding(scale=scale) for scale in clipping_scales(norms, self.clip_percent)]


def clipping_scales(norms: Sequence[int], percent_of_median: int) -> list[int]:
    bound = median(norms) * percent_of_median // 100
    return [min(bound * ONE // norm, ONE) for norm in norms]
