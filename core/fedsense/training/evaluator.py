"""Evaluating models on one fixed set of examples."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples, Indices
from fedsense.models.network import Network
from fedsense.training.device import measuring_device
from fedsense.training.first_layer_cache import FirstLayerCache
from fedsense.training.problem import Problem
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats
from fedsense.wire.update import Update

_VALUES_KEPT = 1 << 23


class Evaluator:
    def __init__(self, problem: Problem, examples: Examples) -> None:
        self.problem = problem
        self.kind = problem.kind
        self.examples = examples
        self.dataset = problem.kind.dataset(examples)
        self.device = measuring_device(problem, len(examples))
        self.network = self._new_network()
        self._idle = [self.network]
        self._folds: dict[int, tuple[Indices, Indices]] = {}
        # Gathering windows costs as much as a small model's pass over them.
        small = len(examples) * examples.window * examples.readings.shape[1] <= _VALUES_KEPT
        self._passes = list(self.dataset.passes()) if small and len(examples) else None

    def outputs(self, model: Floats) -> Tensor:
        with self._borrowed() as network:
            if cached := self._first_layer_cache:
                return cached.outputs(network, model, cached.product(model))
            network.load(model)
            return torch.cat([network.run(each) for each in self._passes or self.dataset.passes()])

    def loss(self, model: Floats, *, forgive_skew: bool = False) -> float:
        return self.loss_of(self.outputs(model), forgive_skew=forgive_skew)

    def loss_of(self, outputs: Tensor, *, forgive_skew: bool = False) -> float:
        return self.fold_losses(outputs, 1, forgive_skew=forgive_skew)[0]

    def fold_losses(
        self, outputs: Tensor, folds: int, *, forgive_skew: bool = False
    ) -> list[float]:
        """The mean loss on each of so many parts of the examples."""
        targets = self.dataset.targets
        if forgive_skew:
            outputs = self.kind.forgive_skew(outputs, targets)
        losses = self.kind.losses(outputs, targets).double()
        if folds == 1:
            return [float(losses.mean())]
        if folds not in self._folds:
            self._folds[folds] = self._split(folds)
        fold_of, sizes = self._folds[folds]
        return list((np.bincount(fold_of, losses.numpy()) / sizes).tolist())

    def near(self, anchor: Floats) -> Callable[[Update, Mapping[str, float]], Tensor]:
        """Given an update and each section's factor, the outputs of `anchor + factor * update`."""
        cached = self._first_layer_cache
        if cached is None:
            return lambda update, factors: self.outputs(update.added_to(anchor, factors))
        product = cached.product(anchor)

        def outputs(update: Update, factors: Mapping[str, float]) -> Tensor:
            with self._borrowed() as network:
                return cached.outputs(network, anchor, product, update, factors[WEIGHTS])

        return outputs

    def predictions(self, model: Floats) -> NDArray[Any]:
        return self.kind.predictions(self.outputs(model), self.examples)

    def score(self, model: Floats) -> float:
        return self.kind.score(self.predictions(model), self.examples)

    def baseline(self) -> float:
        return self.kind.baseline(self.examples)

    def _split(self, folds: int) -> tuple[Indices, Indices]:
        """Each example's fold, and each fold's size.

        Neighbours stay together, as they are alike, and each class is spread over all folds.
        """
        count = len(self.examples)
        classes = self.dataset.targets.numpy() if self.kind.single_label else np.zeros(count)
        places = np.empty(count)
        for label in np.unique(classes):
            own = np.flatnonzero(classes == label)
            places[own] = (np.arange(len(own)) + 0.5) / len(own)
        fold_of = np.argsort(np.argsort(places, kind="stable")) * folds // count
        return fold_of, np.bincount(fold_of)

    @cached_property
    def _first_layer_cache(self) -> FirstLayerCache | None:
        return FirstLayerCache.of(self.network, self._passes) if self._passes else None

    @contextmanager
    def _borrowed(self) -> Iterator[Network]:
        """Threads may evaluate at once: each has a network of its own."""
        try:
            network = self._idle.pop()
        except IndexError:
            network = self._new_network()
        with torch.no_grad():
            yield network
        self._idle.append(network)

    def _new_network(self) -> Network:
        network = self.problem.network(device=self.device)
        network.module.eval()
        return network
