"""One round's local training, in parts that a trainer or any other hook may replace or add to."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fedsense.kinds import Kind
from fedsense.kinds.dataset import Dataset
from fedsense.models.network import Network
from fedsense.spec.settings import TaskSettings
from fedsense.training.optimizers import OPTIMIZERS, Step
from fedsense.wire.layout import CLAIM, WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.tensors import Tensors

# The most examples that a loss is estimated from.
_LOSS_EXAMPLES = 2048


class LocalTraining:
    """For each of `batches` it calls `backward`, then each of `penalties`, then `step`."""

    def __init__(
        self,
        settings: TaskSettings,
        kind: Kind,
        network: Network,
        dataset: Dataset,
        base: Model,
        round_number: int,
        rng: np.random.Generator,
        kept: Tensors,
    ) -> None:
        self.kind = kind
        rate = settings.train.rate(round_number, settings.rounds)
        self.train = settings.train.model_copy(update={"lr": rate})
        self.network, self.dataset, self.rng = network, dataset, rng
        self.base, self.round = base, round_number
        # Local state from earlier rounds. Replace entries, and never write into their arrays.
        self.kept = kept

        # Flat, with the shared weights first. Each trained parameter's `grad` is a view of it.
        self.weights = network.trainable()
        assert self.weights.grad is not None
        self.gradient = self.weights.grad
        self.shared = slice(base.sizes[WEIGHTS])

        self.steps_per_epoch = math.ceil(len(dataset) / self.train.batch_size)
        # Those that are planned, and those taken so far.
        self.steps = self.train.steps or self.steps_per_epoch * (self.train.epochs or 1)
        self.taken = 0

        # Batches without end, from which the planned ones or a trainer's own are taken.
        self.draw: Iterator[Tensor] = self._shuffled()
        # Indices into the dataset. Training ends when they do.
        self.batches: Iterator[Tensor] = self._planned()
        # Adds a batch's gradient to `gradient`, which is zero by then.
        self.backward: Callable[[Tensor], object] = self._backward
        self.penalties: list[Step] = []
        self.step = OPTIMIZERS[self.train.optimizer](self.weights, self.gradient, self.train.lr)
        # Each may alter the change to the model in place, before it is sent.
        self.finishers: list[Callable[[Floats], object]] = []
        # Given the share that is done, whether there is time for another step.
        self.has_time: Callable[[float], bool] = lambda done: True
        # The figure to send, for a trainer that sends one.
        self.claim: int | None = None

    @property
    def usual_claim(self) -> int:
        """The median of the last round's accepted updates, and at first 0."""
        return int(self.base.sections[CLAIM][0])

    @cached_property
    def start(self) -> Tensor:
        """The shared weights as the round found them."""
        return torch.from_numpy(self.base.floats[WEIGHTS]).to(self.weights.device)

    def losses(self, batch: Tensor) -> Tensor:
        inputs, targets = self.dataset.batch(batch, self.rng)
        return self.kind.losses(self.network.run(inputs), targets)

    @torch.no_grad()
    def mean_loss(self) -> float:
        """Of the weights as they stand, on examples spread evenly through the data."""
        every = torch.arange(0, len(self.dataset), math.ceil(len(self.dataset) / _LOSS_EXAMPLES))
        self.network.module.eval()
        total = 0.0
        for part in every.tensor_split(math.ceil(len(every) / self.train.batch_size / 4)):
            outputs = self.network.run(self.dataset.inputs(part))
            total += float(self.kind.losses(outputs, self.dataset.targets[part]).sum())
        self.network.train()
        return total / len(every)

    def run(self, on_step: Callable[[float], object]) -> None:
        self.network.train()
        for batch in self.batches:
            on_step(min(self.taken / self.steps, 1))
            self.backward(batch)
            for penalise in self.penalties:
                penalise()
            self.step()
            self.gradient.zero_()
            self.taken += 1

    def close(self) -> None:
        """Breaks its reference cycles, which would hold whole models until garbage collection."""
        vars(self).clear()

    def _shuffled(self) -> Iterator[Tensor]:
        """Of nearly equal size: a batch of a few examples would jolt the model."""
        while True:
            order = torch.from_numpy(self.rng.permutation(len(self.dataset)))
            yield from order.tensor_split(self.steps_per_epoch)

    def _planned(self) -> Iterator[Tensor]:
        # A generator, so that a hook may still change `steps`.
        yield from islice(self.draw, self.steps)

    def _backward(self, batch: Tensor) -> None:
        torch.autograd.backward(self.losses(batch).mean())


# Called before the first step, with the round's model loaded.
Hook = Callable[[LocalTraining], object]
