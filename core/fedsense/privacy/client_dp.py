"""The participant's side of differential privacy, in each privacy mode."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedsense.models.network import Network
from fedsense.privacy.central import Calibration
from fedsense.privacy.floor import FEWEST_EXAMPLES
from fedsense.privacy.local import Plan
from fedsense.privacy.noise import Noise
from fedsense.training.local_training import LocalTraining
from fedsense.training.problem import Problem
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats, Model

# Opacus holds each example's gradient of a convolution or a recurrent layer, for a moment.
_GRADIENT_VALUES_AT_ONCE = 1 << 26


class ClientDP(Protocol):
    def rows(self, examples: int) -> int:
        """What is published in place of the number of examples."""
        ...

    def prepare(self, training: LocalTraining) -> None: ...

    def change(self, base: Model, train: Callable[[], Floats]) -> Floats:
        """What may be sent of the round's training."""
        ...


class NoClientDP:
    def rows(self, examples: int) -> int:
        return examples

    def prepare(self, training: LocalTraining) -> None:
        pass

    def change(self, base: Model, train: Callable[[], Floats]) -> Floats:
        return train()


class _OncePerModel(NoClientDP):
    """A void round leaves the model as it was. Sending the same change again reveals no more."""

    _last: tuple[str, Floats] | None = None

    def change(self, base: Model, train: Callable[[], Floats]) -> Floats:
        if self._last is None or self._last[0] != base.cid:
            change = train()
            # A missed round is seen and costs no budget, so the data must not decide on one.
            if not np.isfinite(change[WEIGHTS]).all():
                change[WEIGHTS] = np.zeros_like(change[WEIGHTS])
            self._last = base.cid, self._released(change)
        return {name: values.copy() for name, values in self._last[1].items()}

    def _released(self, change: Floats) -> Floats:
        return change


class LocalDP(_OncePerModel):
    """DP-SGD. The optimiser and the trainer see the examples only through its gradients."""

    def __init__(self, problem: Problem, network: Network, rows: int) -> None:
        from fedsense.privacy.gradients import ClippedGradients, check_model

        check_model(network.module, problem.schema.shape)
        self._plan, clip = Plan(problem.settings, rows), problem.settings.privacy.clip
        self._deviation = max(self._plan.noise, _least_noise(self._plan)) * clip
        self._gradients = ClippedGradients(network.module, problem.kind.losses, clip)
        self._at_once = max(_GRADIENT_VALUES_AT_ONCE // _largest_held(network), 1)
        self._noise = Noise()

    def rows(self, examples: int) -> int:
        return self._plan.rows

    def prepare(self, training: LocalTraining) -> None:
        training.steps = self._plan.steps
        training.batches = self._batches(len(training.dataset))
        training.backward = partial(self._backward, training)

    def _batches(self, examples: int) -> Iterator[Tensor]:
        for _ in range(self._plan.steps):
            yield torch.from_numpy(self._noise.sample(examples, self._plan.rate))

    def _backward(self, training: LocalTraining, batch: Tensor) -> None:
        dataset, gradient = training.dataset, training.gradient
        # Readings that have piled up since the count make batches larger than the task's.
        for part in torch.split(batch, min(self._at_once, 2 * training.train.batch_size)):
            self._gradients.add(dataset.inputs(part), dataset.targets[part])
        noisy = torch.from_numpy(self._noise.gaussian(len(gradient), self._deviation))
        gradient.copy_(noisy.add_(gradient.cpu()).div_(self._plan.batch))


class CentralDP(_OncePerModel):
    """Only the sealed update depends on the data. The coordinator adds the noise that counts."""

    def __init__(self, problem: Problem) -> None:
        self._calibration = Calibration(problem.settings)

    def rows(self, examples: int) -> int:
        return 1

    def _released(self, change: Floats) -> Floats:
        return change | {WEIGHTS: self._calibration.before_upload(change[WEIGHTS])}


def _least_noise(plan: Plan) -> float:
    """A large epsilon, or a small chance of being sampled, allows next to no noise. Where a round
    mixes few examples, its noise in each weight must match all that one of them adds."""
    if min(plan.rows, plan.steps * plan.batch) >= FEWEST_EXAMPLES:
        return 0.0
    return math.sqrt(max(plan.steps * plan.rate, 1))


def _largest_held(network: Network) -> int:
    layers = (each for each in network.module.modules() if not isinstance(each, torch.nn.Linear))
    return max(sum(it.numel() for it in each.parameters(recurse=False)) for each in layers) or 1
