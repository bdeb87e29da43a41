"""A guard on the model, for what screening lets through. It moves weight, and never pay.

The model takes all accepted updates if that keeps it near its best on the reference data. If not,
it takes the least harmful third or two thirds, whichever does better, or else none.
"""

from collections.abc import Sequence
from math import isqrt
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import SUBSET, Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import CEILING, ONE
from fedsense.rules.v2.scores import harm
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.needs import Need, Needs
from fedsense.wire.model import Floats
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from torch import Tensor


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
            Need.FRESH_UPDATES,
        }
    )
    error_rates: ClassVar[tuple[str, ...]] = ("error", "subset_error")

    # What the model may lose, as a share of sqrt(best * (1 - best)): least where it is nearly
    # perfect, and where it has little lead.
    slack_percent: int = Field(20, ge=0, le=1000)
    # It may always lose so many points.
    least_slack_percent: int = Field(2, ge=0, le=1000)

    def measure(self, context: RoundContext) -> Figures:
        figures = _on_reference(context, context.base_outputs)
        return {name: np.full(len(context.names), value) for name, value in figures.items()}

    def subsets(self, accepted: Sequence[MeasuredUpdate]) -> list[list[str]]:
        ranked = [update.name for update in sorted(accepted, key=harm)]
        return [part.tolist() for part in np.array_split(ranked, min(3, len(ranked)))]

    def measure_subset(self, context: RoundContext, model: Floats) -> dict[str, float]:
        figures = _on_reference(context, context.evaluator.outputs(model))
        return {f"subset_{name}": value for name, value in figures.items()}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        """Either measure can clear a subset. A skewed crowd raises the loss while it learns, and
        one spike can decide the error."""
        measurements = [update.measurement for update in updates]
        subsets = {it.exact[SUBSET]: it.approximate for it in measurements if SUBSET in it.exact}
        cleared: set[int] = set()
        for name in ("loss", "error"):
            now = measurements[0].approximate[name]
            method_state[name] = min(method_state.get(name, now), now)
            found = {at: figures[f"subset_{name}"] for at, figures in subsets.items()}
            most = self._most(min([method_state[name], *found.values()]))
            cleared |= {at for at, value in found.items() if value <= most}
        # Outputs that overflow still name a label, and so can have a low error.
        cleared = {at for at in cleared if subsets[at]["subset_loss"] < CEILING}
        taken = max(subsets, default=0)
        if subsets and taken not in cleared:
            # Slack is for an honest crowd. Attackers would use it up in every round.
            taken = min(sorted(cleared), key=lambda at: subsets[at]["subset_loss"], default=-1)
        return [Finding(counts=it.exact.get(SUBSET, 0) <= taken) for it in measurements]

    def _most(self, best: int) -> int:
        spread = isqrt(max(best * (ONE - best), 0))
        slack = max(spread * self.slack_percent, ONE * self.least_slack_percent)
        return best + slack // 100


def _on_reference(context: RoundContext, outputs: "Tensor") -> dict[str, float]:
    """For both, 0 is perfect. A loss of 1 is no better than having no model."""
    reference = context.evaluator
    predictions = reference.kind.predictions(outputs, reference.examples)
    return {
        "loss": reference.loss_of(outputs) / context.once(_blank_loss),
        "error": reference.kind.error(predictions, reference.examples),
    }


def _blank_loss(context: RoundContext) -> float:
    """Outputs of zero are persistence in a forecast, and even odds among labels."""
    return context.evaluator.loss_of(0 * context.base_outputs) or 1.0
