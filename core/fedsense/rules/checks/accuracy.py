"""Wang and Kantarci's reputation: three comparisons of accuracy, and elimination."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.checks.roni import error_with
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.spec.needs import Need, Needs
from fedsense.wire.records import Record


class AccuracyCheck(Record):
    """Its state counts each participant's rounds below the threshold."""

    name: ClassVar[str] = "accuracy"
    needs_reference: ClassVar[bool] = True
    needs: ClassVar[Needs] = frozenset({Need.SINGLE_UPDATES})
    error_rates: ClassVar[tuple[str, ...]] = ("error", "temporary_error", "previous_error")

    threshold_percent: int = Field(-10, ge=-100, le=100)
    strikes: int = Field(5, ge=1)

    def measure(self, context: RoundContext) -> Figures:
        count = len(context.updates)
        temporary = context.updates[0].floats(0)
        for update in context.updates:
            for section, part in update.floats(1 / count).items():
                temporary[section] += part
        return {
            "error": np.array([error_with(context, update.floats()) for update in context.updates]),
            "temporary_error": np.full(count, error_with(context, temporary)),
            "previous_error": np.full(count, error_with(context, None)),
        }

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        mean = sum(update.measurement.approximate["error"] for update in updates) // len(updates)
        findings = []
        for update in updates:
            seen = update.measurement.approximate
            par = (mean + seen["temporary_error"] + seen["previous_error"]) // 3
            reputation = par - seen["error"]
            if method_state.get(update.name, 0) >= self.strikes:
                findings.append(Finding(Reason.ELIMINATED))
            elif reputation < ONE * self.threshold_percent // 100:
                method_state[update.name] = method_state.get(update.name, 0) + 1
                findings.append(Finding(Reason.RAISED_ERROR, blame=False))
            else:
                findings.append(Finding())
        return findings
