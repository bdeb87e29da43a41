"""Federated averaging as anyone would write it in PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Arrays = list[NDArray[Any]]

PIXELS, CLASSES = 784, 10
LEARNING_RATE, BATCH_SIZE = 0.1, 32


def network(hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(PIXELS, hidden), nn.ReLU(), nn.Linear(hidden, CLASSES))


def arrays_of(module: nn.Module) -> Arrays:
    return [parameter.detach().numpy().copy() for parameter in module.parameters()]


class Trainer:
    """One epoch of SGD, on one thread."""

    def __init__(self, hidden: int, inputs: NDArray[Any], labels: NDArray[Any]) -> None:
        torch.set_num_threads(1)
        self._module = network(hidden)
        self._inputs, self._labels = torch.from_numpy(inputs), torch.from_numpy(labels)

    def __call__(self, arrays: Arrays) -> Arrays:
        for parameter, values in zip(self._module.parameters(), arrays, strict=True):
            parameter.detach().numpy()[:] = values
        optimizer = torch.optim.SGD(self._module.parameters(), lr=LEARNING_RATE)
        for batch in torch.split(torch.randperm(len(self._labels)), BATCH_SIZE):
            optimizer.zero_grad()
            outputs = self._module(self._inputs[batch])
            torch.autograd.backward(nn.functional.cross_entropy(outputs, self._labels[batch]))
            optimizer.step()
        return arrays_of(self._module)


def average(models: Sequence[Arrays]) -> Arrays:
    mean = [layer.copy() for layer in models[0]]
    for model in models[1:]:
        for total, layer in zip(mean, model, strict=True):
            total += layer
    return [np.divide(total, len(models), out=total) for total in mean]
