"""Trying many updates on the reference data, one at a time. Most of a round's work is this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedsense.threads import side_by_side
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats
from fedsense.wire.update import Update

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

# Weights times examples, past which one trial is worth a thread.
_HEAVY = 100_000_000


@dataclass(frozen=True, eq=False)
class LossQuery:
    """For each named update, the loss of `anchor + factor * update`.

    Each depends on no other, so they may be spread over threads or machines.
    """

    anchor: Floats
    names: Sequence[str]
    # For each update, a factor for each section.
    factors: Sequence[dict[str, float]]
    forgive_skew: bool = False


# Given the trials and their updates, the losses.
LossEvaluator = Callable[["Evaluator", LossQuery, Sequence[Update]], list[float]]


def evaluate_locally(
    reference: "Evaluator", trials: LossQuery, updates: Sequence[Update]
) -> list[float]:
    outputs_with = reference.near(trials.anchor)

    def loss(index: int) -> float:
        outputs = outputs_with(updates[index], trials.factors[index])
        return reference.loss_of(outputs, forgive_skew=trials.forgive_skew)

    heavy = len(trials.anchor[WEIGHTS]) * len(reference.examples) > _HEAVY
    # On a GPU each new thread would plan every convolution again, which takes seconds.
    on_cpu = reference.device.type == "cpu"
    return side_by_side(loss, range(len(updates)), worthwhile=heavy and on_cpu)
