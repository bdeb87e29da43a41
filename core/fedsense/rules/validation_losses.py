"""The loss of each update on the reference data. This is most of a round's work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedsense.threads import parallel_map
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats
from fedsense.wire.update import Update

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

# Weights times examples, past which one update is worth a thread.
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
    folds: int = 1


# Given a query and its updates, each one's loss on each fold of the reference.
LossEvaluator = Callable[["Evaluator", LossQuery, Sequence[Update]], list[list[float]]]


def evaluate_locally(
    reference: "Evaluator", query: LossQuery, updates: Sequence[Update]
) -> list[list[float]]:
    outputs_with = reference.near(query.anchor)

    def loss(index: int) -> list[float]:
        outputs = outputs_with(updates[index], query.factors[index])
        return reference.fold_losses(outputs, query.folds, forgive_skew=query.forgive_skew)

    heavy = len(query.anchor[WEIGHTS]) * len(reference.examples) > _HEAVY
    # On a GPU each new thread would plan every convolution again, which takes seconds.
    on_cpu = reference.device.type == "cpu"
    return parallel_map(loss, range(len(updates)), worthwhile=heavy and on_cpu)
