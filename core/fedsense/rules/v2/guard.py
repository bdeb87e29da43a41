"""A guard on the model, for what screening lets through. It moves weight, and never pay.

The model takes all accepted updates, the less harmful two thirds, the least harmful third or none:
as many as keep it near the best that it has been on the reference data.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import SUBSET, SUBSET_LOSS, Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.v2.scores import harm
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.needs import Need, Needs
from fedsense.wire.records import Record

_BEST = "best"


class ModelGuard(Record):
    name: ClassVar[str] = "guard"
    title: ClassVar[str] = "the guard on the model"
    needs_reference: ClassVar[bool] = True
    # Under noise, an agent answers a model that has stood still with the update that it refused.
    left_out_without: ClassVar[Needs] = frozenset(
        {
            Need.REFERENCE,
            Need.ONE_MODEL,
            Need.WHOLE_MODEL,
            Need.UPDATES_AT_COORDINATOR,
            Need.DATA_WITHOUT_NOISE,
        }
    )

    # The share of its best lead over a blank model that the model may lose.
    slack_percent: int = Field(25, ge=0, le=1000)
    # It may always lose this share of a blank model's loss.
    least_slack_percent: int = Field(2, ge=0, le=1000)

    def measure(self, context: RoundContext) -> Figures:
        outputs, reference = context.base_outputs, context.evaluator
        # Outputs of zero are persistence in a forecast, and even odds among labels.
        losses = {"loss": reference.loss_of(outputs), "blank_loss": reference.loss_of(0 * outputs)}
        return {name: np.full(len(context.names), loss) for name, loss in losses.items()}

    def subsets(self, accepted: Sequence[MeasuredUpdate]) -> list[list[str]]:
        ranked = [update.name for update in sorted(accepted, key=harm)]
        return [part.tolist() for part in np.array_split(ranked, min(3, len(ranked)))]

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        measurements = [update.measurement for update in updates]
        losses = {
            it.exact[SUBSET]: it.approximate[SUBSET_LOSS]
            for it in measurements
            if SUBSET in it.exact
        }
        if not losses:
            return [Finding()] * len(updates)
        loss, blank = (measurements[0].approximate[name] for name in ("loss", "blank_loss"))
        best = min(method_state.get(_BEST, loss), loss)
        within_reach = min(best, *losses.values())
        slack = max((blank - within_reach) * self.slack_percent, blank * self.least_slack_percent)
        taken = max(
            (at for at, it in losses.items() if 100 * (it - within_reach) <= slack), default=-1
        )
        method_state[_BEST] = best
        return [Finding(counts=it.exact.get(SUBSET, 0) <= taken) for it in measurements]
