"""Any number of labels for each window, written as "bus 4+bus 9", or as "none"."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.kinds.classify import Classify
from fedsense.kinds.dataset import draw_at_random

NONE = "none"

_BIAS_REFITS = 10


def joined(labels: Iterable[str]) -> str:
    return "+".join(sorted(labels)) or NONE


class Multilabel(Classify):
    """An output for each label. An answer is right only if it has all of its labels and no more."""

    single_label: ClassVar[bool] = False
    loss_names: ClassVar[list[str]] = ["binary_cross_entropy"]

    @staticmethod
    def labels_in(target: str) -> list[str]:
        parts = (part.strip() for part in target.split("+"))
        return [part for part in parts if part and part.casefold() != NONE]

    draw = staticmethod(draw_at_random)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss(outputs, targets).sum(dim=1)

    def forgive_skew(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Shift the biases until each label is predicted about as often as it occurs."""
        occurs = targets.sum(dim=0) + 0.5
        for _ in range(_BIAS_REFITS):
            outputs = outputs + (occurs / (outputs.sigmoid().sum(dim=0) + 0.5)).log()
        return outputs

    def confidence(self, outputs: Tensor) -> Tensor:
        """That every label is right."""
        return outputs.abs().sigmoid().prod(dim=1)

    def predictions(self, outputs: Tensor, examples: Examples) -> NDArray[Any]:
        labels = np.array(self._schema.labels)
        return np.array([joined(labels[row]) for row in torch.gt(outputs, 0).numpy()], str)

    def score(self, predictions: NDArray[Any], examples: Examples) -> float:
        return float(np.mean(predictions == self._in_order(examples.targets)))

    def baseline(self, examples: Examples) -> float:
        counts = np.unique(self._in_order(examples.targets), return_counts=True)[1]
        return float(counts.max() / len(examples))

    def _encoded(self, targets: list[str]) -> NDArray[Any]:
        rows = [np.isin(self._schema.labels, self.labels_in(target)) for target in targets]
        return np.array(rows, np.float32).reshape(-1, self.outputs)

    def _in_order(self, targets: NDArray[Any]) -> NDArray[Any]:
        found, places = np.unique(targets, return_inverse=True)
        return np.array([joined({*self.labels_in(target)}) for target in found], str)[places]
