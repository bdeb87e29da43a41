"""A label for each window or image."""

from itertools import chain
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples, Indices
from fedsense.errors import BadInputError
from fedsense.kinds.dataset import Dataset
from fedsense.kinds.losses import loss_for
from fedsense.kinds.scaler import input_schema, scaled_readings
from fedsense.spec.published import Schema
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import suggest

_MOST_LABELS = 1000
_BIAS_REFITS = 10


class Classify:
    metric: ClassVar[str] = "accuracy"
    goal: ClassVar[Literal["lower", "higher"]] = "higher"
    baseline_name: ClassVar[str] = "majority class"
    single_label: ClassVar[bool] = True
    loss_spread: ClassVar[float] = 1.0
    loss_names: ClassVar[list[str]] = ["cross_entropy"]

    def __init__(self, settings: TaskSettings, schema: Schema) -> None:
        self._data = settings.data
        self._schema = schema
        self._loss = loss_for(settings, self.loss_names)

    @staticmethod
    def labels_in(target: str) -> list[str]:
        """The empty target marks an example that is to be predicted."""
        return [target] if target else []

    @classmethod
    def schema_for(cls, settings: TaskSettings, reference: Examples | None) -> Schema:
        if settings.data.horizon:
            raise BadInputError("a classify task labels the window itself: data.horizon must be 0")
        found = () if reference is None else np.unique(reference.targets).tolist()
        labels = tuple(sorted({*settings.data.labels, *chain(*map(cls.labels_in, found))}))
        if not 2 <= len(labels) <= _MOST_LABELS:
            raise BadInputError(
                f"a classify task needs 2 to {_MOST_LABELS:,} labels, in its reference data or in "
                f"data.labels, and has {len(labels):,}"
            )
        return input_schema(settings.data, reference).model_copy(update={"labels": labels})

    @staticmethod
    def draw(examples: Examples, count: int, rng: np.random.Generator) -> Indices:
        """Classes take turns, so that each is as well represented as its examples allow."""
        order = rng.permutation(len(examples))
        labels = examples.targets[order]
        turn = np.empty(len(order), np.int64)
        for label in np.unique(labels):
            turn[labels == label] = np.arange(np.sum(labels == label))
        return np.sort(order[np.argsort(turn, kind="stable")[:count]])

    @property
    def outputs(self) -> int:
        return len(self._schema.labels)

    def dataset(self, examples: Examples) -> Dataset:
        known = list(self._schema.labels)
        found, places = np.unique(examples.targets, return_inverse=True)
        for label in sorted({*chain(*map(self.labels_in, found.tolist()))} - {*known}):
            raise BadInputError(f"the task has no label {label!r}{suggest(label, known)}")
        classes = self._encoded(found.tolist())[places]
        readings = scaled_readings(examples, self._data, self._schema)
        return Dataset(readings, examples.starts, examples.window, classes)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss(outputs, targets)

    def forgive_skew(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Shift the biases until each class is predicted about as often as it occurs."""
        # In NumPy, whose many small steps take a third of torch's time.
        occurs = np.bincount(targets.numpy(), minlength=self.outputs).astype(np.float32) + 0.5
        odds, boosts = outputs.T.contiguous().softmax(dim=0).numpy(), np.ones_like(occurs)
        for _ in range(_BIAS_REFITS):
            predicted = boosts * (odds @ (1 / (boosts @ odds)))
            boosts = boosts * occurs / (predicted + 0.5)
        return outputs + torch.from_numpy(boosts).log()

    @property
    def outcome_count(self) -> int:
        return self.outputs

    def outcomes(self, targets: Tensor) -> NDArray[np.float32]:
        if self.single_label:
            return np.asarray(np.eye(self.outputs, dtype=np.float32)[targets.numpy()])
        return targets.numpy()

    def confidence(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1).amax(dim=1)

    def predictions(self, outputs: Tensor, examples: Examples) -> NDArray[Any]:
        return np.asarray(np.take(self._schema.labels, outputs.argmax(dim=1).numpy()))

    def score(self, predictions: NDArray[Any], examples: Examples) -> float:
        return float(np.mean(predictions == examples.targets))

    def score_step(self, examples: Examples) -> float:
        return 1 / len(examples)

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        return 1 - self.score(predictions, examples)

    def baseline(self, examples: Examples) -> float:
        return float(np.unique(examples.targets, return_counts=True)[1].max() / len(examples))

    def _encoded(self, targets: list[str]) -> NDArray[Any]:
        return np.searchsorted(self._schema.labels, targets)
