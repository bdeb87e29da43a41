"""Trying models on one fixed set of examples."""

from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.training.device import chosen_device
from fedsense.training.problem import Problem
from fedsense.training.whitening import Whitening
from fedsense.wire.model import Floats


class Evaluator:
    def __init__(self, problem: Problem, examples: Examples) -> None:
        self.problem = problem
        self.kind = problem.kind
        self.examples = examples
        self.dataset = problem.kind.dataset(examples)
        self.network = problem.network(device=chosen_device())
        self.network.module.eval()

    @cached_property
    def whitening(self) -> Whitening | None:
        return Whitening.of_first_layer(self.network, self.dataset)

    @torch.no_grad()
    def outputs(self, model: Floats) -> Tensor:
        self.network.load(model)
        return torch.cat([self.network.run(inputs) for inputs in self.dataset.passes()])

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
