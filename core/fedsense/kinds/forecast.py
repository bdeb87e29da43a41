"""Forecasts of one column. The model predicts the change from its last value."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.kinds.dataset import Dataset, draw_at_random
from fedsense.kinds.losses import loss_for
from fedsense.kinds.scaler import (
    declared_scale,
    fit_scale,
    input_schema,
    scaled_readings,
    transform,
    untransform,
)
from fedsense.spec.published import Schema
from fedsense.spec.settings import TaskSettings


class Forecast:
    metric: ClassVar[str] = "mse"
    goal: ClassVar[Literal["lower", "higher"]] = "lower"
    baseline_name: ClassVar[str] = "persistence"
    single_label: ClassVar[bool] = False
    loss_spread: ClassVar[float] = 3.0

    def __init__(self, settings: TaskSettings, schema: Schema) -> None:
        if schema.target is None:
            raise BadInputError("a forecast's schema needs the scale of its target")
        self._data = settings.data
        self._schema = schema
        self._spread = schema.target.spread[0]
        self._loss = loss_for(settings, ["mse", "huber", "mae"])

    @staticmethod
    def schema_for(settings: TaskSettings, reference: Examples | None) -> Schema:
        data = settings.data
        if data.target is None or data.horizon < 1:
            raise BadInputError("a forecast needs data.target, and a data.horizon of at least 1")
        if reference is None:
            target = declared_scale([data.target], data)
        else:
            target = fit_scale(transform(reference.targets[:, :1], data))
        return input_schema(data, reference).model_copy(update={"target": target})

    draw = staticmethod(draw_at_random)

    @property
    def outputs(self) -> int:
        return self._data.horizon

    def dataset(self, examples: Examples) -> Dataset:
        levels = transform(examples.targets, self._data)
        changes = (levels[:, 1:] - levels[:, :1]) / np.float32(self._spread)
        readings = scaled_readings(examples, self._data, self._schema)
        return Dataset(readings, examples.starts, examples.window, changes)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss(outputs, targets).mean(dim=1)

    def forgive_skew(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """A site that knows one season forecasts the others badly, but a faulty one is wrong all
        year. So errors count only up to the size that the best quarter of forecasts stay within."""
        errors = outputs - targets
        bound = errors.abs().quantile(0.25, dim=0) + targets.std(dim=0) / 20
        return (targets + errors.clamp(-bound, bound)).where(errors.isfinite(), errors)

    def predictions(self, outputs: Tensor, examples: Examples) -> NDArray[Any]:
        last = transform(examples.targets[:, :1].astype(np.float64), self._data)
        return untransform(last + outputs.numpy() * self._spread, self._data)

    def score(self, predictions: NDArray[Any], examples: Examples) -> float:
        return float(np.mean(np.square(predictions - examples.targets[:, 1:], dtype=np.float64)))

    def score_step(self, examples: Examples) -> float:
        return 0.0

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        return self.score(predictions, examples) / (self.baseline(examples) or 1)

    def baseline(self, examples: Examples) -> float:
        return self.score(examples.targets[:, :1], examples)
