"""Reject on negative impact (RONI) as published: refuse an update that alone raises the error."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.model import Floats
from fedsense.wire.records import Record


class RoniCheck(Record):
    name: ClassVar[str] = "published-roni"
    needs_reference: ClassVar[bool] = True
    error_rates: ClassVar[tuple[str, ...]] = ("error_rise",)

    rise_percent: int = Field(2, ge=0, le=100)
    blame: bool = False

    def measure(self, context: RoundContext) -> Figures:
        rises = [error_with(context, update.floats()) for update in context.updates]
        return {"error_rise": np.array(rises) - error_with(context, None)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        allowed = ONE * self.rise_percent // 100
        rises = [update.measurement.approximate["error_rise"] for update in updates]
        return [
            Finding(Reason.RAISED_ERROR if rise > allowed else None, self.blame) for rise in rises
        ]


def error_with(context: RoundContext, change: Floats | None) -> float:
    """The error on the reference data of the base model, with a change or as it is."""
    evaluator = context.evaluator
    model = context.base.floats if change is None else context.model_with(change)
    return evaluator.kind.error(evaluator.predictions(model), evaluator.examples)
