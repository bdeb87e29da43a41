"""Losses. Each takes outputs and targets, and reduces nothing."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from fedsense.spec.family import Family
from fedsense.spec.settings import TaskSettings, TrainSettings
from fedsense.wire.records import InvalidRecordError, suggest

Loss = Callable[[Tensor, Tensor], Tensor]


def mse(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    return functional.mse_loss(outputs, targets, reduction="none")


def mae(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    return functional.l1_loss(outputs, targets, reduction="none")


def huber(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    return functional.huber_loss(outputs, targets, reduction="none", delta=train.huber_delta)


def cross_entropy(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    return functional.cross_entropy(outputs, targets, reduction="none")


def binary_cross_entropy(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")


_BUILT_IN = {loss.__name__: loss for loss in (mse, mae, huber, cross_entropy, binary_cross_entropy)}
_PLUG_INS = Family[Tensor]("loss", {})


def loss_for(settings: TaskSettings, suitable: list[str]) -> Loss:
    """The task's loss: one of the built-in `suitable` (the first by default), or a plug-in."""
    name = settings.train.loss or suitable[0]
    loss: Callable[..., Tensor]
    if name in suitable:
        loss = _BUILT_IN[name]
    elif name in _PLUG_INS.names():
        loss = _PLUG_INS.member(name)
    else:
        problem = f"{name!r} is no loss for {settings.kind} tasks{suggest(name, suitable)}"
        if name not in _BUILT_IN:
            problem += f". {_PLUG_INS.advice(name)}"
        raise InvalidRecordError("task", {"train.loss": problem})
    return lambda outputs, targets: loss(outputs, targets, settings.train)
