"""How a change to a dense first layer lines up with the directions in which its inputs vary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.kinds.dataset import Dataset
from fedsense.models.network import Network
from fedsense.wire.layout import WEIGHTS

_RIDGE = 0.01


@dataclass(frozen=True)
class Whitening:
    span: slice
    matrix: Tensor

    @classmethod
    def of_first_layer(cls, network: Network, dataset: Dataset) -> Self | None:
        name, layer = next(
            (name, layer)
            for name, layer in network.module.named_modules()
            if list(layer.parameters(recurse=False))
        )
        if not isinstance(layer, nn.Linear):
            return None
        inputs = dataset.inputs().flatten(1).double()
        variances, directions = torch.linalg.eigh(inputs.T @ inputs / len(inputs))
        matrix = directions / (variances / variances.mean() + _RIDGE).sqrt()
        return cls(network.spans[WEIGHTS][f"{name}.weight"], matrix.float())

    def log_gain(self, values: NDArray[np.int16]) -> float:
        change = torch.from_numpy(values.astype(np.float32)).view(-1, len(self.matrix))
        return float(((change @ self.matrix).square().sum() / change.square().sum()).log())
