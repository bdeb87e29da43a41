"""Trying models on one fixed set of examples."""

from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.models.network import Network
from fedsense.training.device import chosen_device
from fedsense.training.problem import Problem
from fedsense.training.whitening import Whitening
from fedsense.wire.model import Floats

_VALUES_KEPT = 1 << 23


class Evaluator:
    def __init__(self, problem: Problem, examples: Examples) -> None:
        self.problem = problem
        self.kind = problem.kind
        self.examples = examples
        self.dataset = problem.kind.dataset(examples)
        self.network = self._new_network()
        self._idle = [self.network]
        # Gathering windows costs as much as a small model's pass over them.
        small = len(examples) * examples.window * examples.readings.shape[1] <= _VALUES_KEPT
        self._passes = list(self.dataset.passes()) if small and len(examples) else None

    @cached_property
    def whitening(self) -> Whitening | None:
        return Whitening.of_first_layer(self.network, self.dataset)

    @torch.no_grad()
    def outputs(self, model: Floats) -> Tensor:
        """Threads may call this at once: each borrows a network of its own."""
        try:
            network = self._idle.pop()
        except IndexError:
            network = self._new_network()
        network.load(model)
        outputs = [network.run(inputs) for inputs in self._passes or self.dataset.passes()]
        self._idle.append(network)
        return torch.cat(outputs)

    def loss(self, model: Floats, *, forgive_skew: bool = False) -> float:
        outputs, targets = self.outputs(model), self.dataset.targets
        if forgive_skew:
            outputs = self.kind.forgive_skew(outputs, targets)
        return float(self.kind.losses(outputs, targets).double().mean())

    def predictions(self, model: Floats) -> NDArray[Any]:
        return self.kind.predictions(self.outputs(model), self.examples)

    def score(self, model: Floats) -> float:
        return self.kind.score(self.predictions(model), self.examples)

    def baseline(self) -> float:
        return self.kind.baseline(self.examples)

    def _new_network(self) -> Network:
        network = self.problem.network(device=chosen_device())
        network.module.eval()
        return network
