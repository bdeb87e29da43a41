"""How a change to a dense first layer lines up with the directions in which its inputs vary."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.kinds.dataset import Dataset
from fedsense.models.network import Network
from fedsense.training.evaluator import Evaluator
from fedsense.training.products import times_transposed

_RIDGE = 0.01
_MOST_EXAMPLES = 2000


@dataclass(frozen=True)
class Whitening:
    """Whitening multiplies a direction's energy by `1 / (variance + ridge)`. That is `1 / ridge`
    less a discount, which only the directions that the examples span have."""

    discounts: Tensor

    @classmethod
    def of_first_layer(cls, network: Network, dataset: Dataset) -> Self | None:
        """None unless that layer takes whole examples."""
        inputs = dataset.inputs(slice(None, None, -(-len(dataset) // _MOST_EXAMPLES)))
        inputs, layer = inputs.flatten(1).double(), network.first_layer()
        if layer is None or layer != network.layers()[0]:
            return None
        if layer.columns != inputs.shape[1] or not inputs.any():
            return None
        _, spreads, directions = torch.linalg.svd(inputs, full_matrices=False)
        variances = spreads.square() / spreads.square().sum() * layer.columns
        return cls((directions * (1 / _RIDGE - 1 / (variances + _RIDGE)).sqrt()[:, None]).float())

    def log_gains(self, changes: NDArray[np.float32]) -> NDArray[np.float64]:
        """One for each of a stack of matrices."""
        rows = torch.from_numpy(changes).flatten(0, 1)
        along = times_transposed(rows, self.discounts).numpy().reshape(*changes.shape[:2], -1)
        discounts = _energies(along) / _energies(changes).clip(min=1)
        # The ridge again, as rounding errors would swamp a gain near zero.
        return np.asarray(np.log(1 / _RIDGE - discounts + 10 * _RIDGE))


_KNOWN = WeakKeyDictionary[Evaluator, Whitening | None]()


def whitening_of(reference: Evaluator) -> Whitening | None:
    if reference not in _KNOWN:
        _KNOWN[reference] = Whitening.of_first_layer(reference.network, reference.dataset)
    return _KNOWN[reference]


def _energies(stack: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(np.einsum("ijk,ijk->i", stack, stack, dtype=np.float64))
