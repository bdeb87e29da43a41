"""Examples as the model sees them: scaled, and in tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples, Indices

_VALUES_PER_PASS = 1 << 22


class Dataset:
    def __init__(
        self, readings: NDArray[Any], starts: Indices, window: int, targets: NDArray[Any]
    ) -> None:
        self._windows = torch.from_numpy(readings).unfold(0, window, 1).transpose(1, 2)
        self._starts = torch.tensor(starts)
        self.targets = torch.tensor(targets)

    def __len__(self) -> int:
        return len(self._starts)

    def inputs(self, indices: Tensor | slice = slice(None)) -> Tensor:
        return self._windows.index_select(0, self._starts[indices])

    def batch(self, indices: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Inputs and targets to train on. A subclass may vary them at random."""
        return self.inputs(indices), self.targets[indices]

    def passes(self, values: int = _VALUES_PER_PASS) -> Iterator[Tensor]:
        """All inputs, in order, in batches of bounded memory."""
        size = max(values // self._windows[0].numel(), 1)
        return (self.inputs(slice(start, start + size)) for start in range(0, len(self), size))


def draw_at_random(examples: Examples, count: int, rng: np.random.Generator) -> Indices:
    return np.sort(rng.permutation(len(examples))[:count])
