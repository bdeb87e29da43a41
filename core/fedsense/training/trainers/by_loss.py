"""Trainers that go by each participant's loss, claimed in thousandths of its logarithm."""

import math
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from itertools import islice
from statistics import median_low
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from fedsense.spec.needs import Need, Needs
from fedsense.training.trainers.plain import WHOLE, Plain

if TYPE_CHECKING:
    from torch import Tensor

    from fedsense.training.local_training import LocalTraining

# Any two claims then differ by what 16 bits hold.
_FARTHEST = 16_000
# Decimal arithmetic is rounded by a standard, so every machine finds the same weights.
_EXACT = Context(prec=28)


class _ByLoss(Plain):
    reads_only_gradients: ClassVar[bool] = False
    claim: ClassVar[str] = "the model's loss on your readings"
    claims: ClassVar[range] = range(-_FARTHEST, _FARTHEST + 1)


class QFedAvg(_ByLoss):
    title: ClassVar[str] = "Favour those served worst (q-FedAvg)"
    summary: ClassVar[str] = (
        "Evens out how well the model serves each participant, at some cost to the mean. "
        "Everyone's loss becomes public."
    )
    needs: ClassVar[Needs] = frozenset({Need.WEIGHTED_MEAN})

    q: float = Field(1.0, ge=0, le=20, title="Fairness", description="0 is plain training.")
    # A loss cannot be checked. This is the most that one multiplies or divides a share by.
    cap: float = Field(2.0, ge=1, le=10)

    def prepare(self, training: "LocalTraining") -> None:
        training.claim = _loss_figure(training)

    def emphasis(self, claims: Sequence[int]) -> list[int]:
        usual, reach = median_low(claims), _EXACT.ln(Decimal(self.cap))
        powers = (_EXACT.multiply(Decimal(self.q), Decimal(it - usual) / 1000) for it in claims)
        return [int(_EXACT.exp(min(max(it, -reach), reach) - reach) * WHOLE) for it in powers]


class LoAdaBoost(_ByLoss):
    title: ClassVar[str] = "Train longer where the loss is high (LoAdaBoost)"
    summary: ClassVar[str] = (
        "Those whom the model fits do half of the work, and others up to half as much again. "
        "Everyone's loss becomes public."
    )

    def prepare(self, training: "LocalTraining") -> None:
        training.batches = _boosted(training)


def _boosted(training: "LocalTraining") -> Iterator["Tensor"]:
    """Half of the planned steps, and then more while the loss is above the last round's median."""
    batches, planned = training.draw, training.steps
    training.steps = most = max(3 * planned // 2, 1)
    yield from islice(batches, math.ceil(planned / 2))
    loss = training.claim = _loss_figure(training)
    for until in sorted({planned, 5 * planned // 4, most}):
        if loss <= training.usual_claim:
            return
        yield from islice(batches, until - training.taken)
        if until < most:
            loss = _loss_figure(training)


def _loss_figure(training: "LocalTraining") -> int:
    loss = training.mean_loss()
    figure = 1000 * math.log(max(loss, 1e-30)) if math.isfinite(loss) else _FARTHEST
    return round(min(max(figure, -_FARTHEST), _FARTHEST))
