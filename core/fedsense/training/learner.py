"""A participant's work in a round: train on its own examples, and encode the change."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedsense.codecs import CODECS
from fedsense.data.examples import Examples
from fedsense.errors import NoUpdateError
from fedsense.spec.published import Blueprint
from fedsense.spec.seeds import generator
from fedsense.training.device import chosen_device
from fedsense.training.optimizers import OPTIMIZERS
from fedsense.training.problem import Problem
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.update import Update


class DivergedError(NoUpdateError):
    """Training gave numbers that are not finite, so there is no update to send."""


class Contributor(Protocol):
    @property
    def rows(self) -> int: ...

    def update(self, base: Model, round_number: int) -> Update: ...


class Trainer:
    def __init__(self, problem: Problem, examples: Examples, seed: tuple[int | str, ...]) -> None:
        self._train = problem.settings.train
        self._kind = problem.kind
        self._dataset = problem.kind.dataset(examples)
        self._network = problem.network(device=chosen_device())
        self._seed = seed

    @property
    def rows(self) -> int:
        return len(self._dataset)

    def change(self, base: Model, round_number: int) -> Floats:
        """What local training does to the model. The same arguments give the same change."""
        self._network.load(base.floats)
        self._network.module.train()
        weights = self._network.trainable()
        assert weights.grad is not None
        step = OPTIMIZERS[self._train.optimizer](weights, weights.grad, self._train.lr)
        for batch in islice(self._batches(round_number), self._steps()):
            outputs = self._network.run(self._dataset.inputs(batch))
            loss = self._kind.losses(outputs, self._dataset.targets[batch]).mean()
            torch.autograd.backward(loss)
            step()
            weights.grad.zero_()
        return {name: now - base.floats[name] for name, now in self._network.floats().items()}

    def _steps(self) -> int:
        per_epoch = math.ceil(self.rows / self._train.batch_size)
        return self._train.steps or per_epoch * (self._train.epochs or 1)

    def _batches(self, round_number: int) -> Iterator[Tensor]:
        """Batches are of nearly equal size: a last one of a few examples would jolt the model."""
        rng = generator(*self._seed, round_number)
        while True:
            order = torch.from_numpy(rng.permutation(self.rows))
            yield from order.tensor_split(math.ceil(self.rows / self._train.batch_size))


class Learner(Trainer):
    def __init__(self, blueprint: Blueprint, examples: Examples, address: str) -> None:
        problem = Problem(blueprint.settings, blueprint.data_schema)
        super().__init__(problem, examples, (blueprint.seed, "batches", address))
        self._codec = CODECS.pick(blueprint.settings.codec)
        self._rounding_error = np.zeros(problem.sizes[WEIGHTS], np.float32)

    def update(self, base: Model, round_number: int) -> Update:
        return self.encode(self.change(base, round_number))

    def encode(self, change: Floats) -> Update:
        """Rounds a change, and carries what the weights lost into the next one."""
        if not all(np.isfinite(values).all() for values in change.values()):
            raise DivergedError("training diverged: train.lr is too high for these readings")
        owed = change[WEIGHTS] + self._rounding_error
        update = self._codec.quantise(change | {WEIGHTS: owed})
        self._rounding_error = owed - update.floats()[WEIGHTS]
        return update
