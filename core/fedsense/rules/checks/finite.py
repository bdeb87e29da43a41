"""Weights are always finite, but large ones can make a deep model's outputs overflow."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Reason


class FiniteLoss:
    name: ClassVar[str] = "finite"
    needs_reference: ClassVar[bool] = True
    optional: ClassVar[bool] = True

    def measure(self, context: RoundContext) -> Figures:
        base = context.base.floats
        losses = context.losses(base, [dict.fromkeys(base, 1.0)] * len(context.updates))
        return {"finite": np.isfinite(losses).astype(np.int64)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        return [
            Finding(None if update.measurement.exact["finite"] else Reason.OUT_OF_RANGE)
            for update in updates
        ]
