"""Forecasts of one column. The model predicts the change from its last value."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedsense.data.examples import Examples
from fedsense.data.quantities.angles import shortest
from fedsense.data.quantities.inference import full_turn
from fedsense.errors import BadInputError
from fedsense.kinds.dataset import Dataset, draw_at_random
from fedsense.kinds.losses import loss_for
from fedsense.kinds.scaler import (
    declared_scale,
    fit_target_scale,
    input_schema,
    scaled_readings,
    transform,
    untransform,
)
from fedsense.spec.data import Bounds
from fedsense.spec.published import Scale, Schema
from fedsense.spec.settings import TaskSettings


class Forecast:
    metric: ClassVar[str] = "mse"
    goal: ClassVar[Literal["lower", "higher"]] = "lower"
    baseline_name: ClassVar[str] = "persistence"
    single_label: ClassVar[bool] = False
    loss_spread: ClassVar[float] = 3.0
    outcome_count: ClassVar[int] = 1

    def __init__(self, settings: TaskSettings, schema: Schema) -> None:
        if schema.target is None:
            raise BadInputError("a forecast's schema needs the scale of its target")
        self._data = settings.data
        self._schema = schema
        self._spread = schema.target.spread[0]
        self._loss = loss_for(settings, ["mse", "huber", "mae"])
        # An angle changes, and is wrong, by the shorter way round.
        self._turn = full_turn(self._data, self._data.target or "")
        self._bounds = self._data.bounds.get(self._data.target or "", Bounds())

    @staticmethod
    def schema_for(settings: TaskSettings, reference: Examples | None) -> Schema:
        data = settings.data
        if data.target is None or data.horizon < 1:
            raise BadInputError("a forecast needs data.target, and a data.horizon of at least 1")
        if turn := full_turn(data, data.target):
            target = Scale(centre=(0,), spread=(turn / 8,))
        elif reference is None:
            target = declared_scale([data.target], data)
        else:
            target = fit_target_scale(transform(reference.targets[:, :1], data))
        return input_schema(data, reference).model_copy(update={"target": target})

    draw = staticmethod(draw_at_random)

    @property
    def outputs(self) -> int:
        return self._data.horizon

    def dataset(self, examples: Examples) -> Dataset:
        levels = examples.targets if self._turn else transform(examples.targets, self._data)
        changes = self._difference(levels[:, 1:], levels[:, :1]) / np.float32(self._spread)
        readings = scaled_readings(examples, self._data, self._schema)
        return Dataset(readings, examples.starts, examples.window, changes)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss(self._nearest(outputs, targets), targets).mean(dim=1)

    def forgive_skew(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """A site that knows one season forecasts the others badly, but a faulty one is wrong all
        year. So errors count only up to the size that the best quarter of forecasts stay within."""
        errors = self._nearest(outputs, targets) - targets
        bound = errors.abs().quantile(0.25, dim=0) + targets.std(dim=0) / 20
        return (targets + errors.clamp(-bound, bound)).where(errors.isfinite(), errors)

    def outcomes(self, targets: Tensor) -> NDArray[np.float32]:
        """The next step's change, squashed so that no spike counts for more than a large step."""
        changes = targets[:, :1].numpy()
        squashed = np.tanh(changes / (np.abs(changes).mean() or 1))
        # Only the changes are shifted to a mean of 0, so that rare ones stay rare.
        is_change = changes != 0
        return np.asarray(
            squashed - is_change * squashed.sum() / (is_change.sum() or 1), np.float32
        )

    def predictions(self, outputs: Tensor, examples: Examples) -> NDArray[Any]:
        last, changes = examples.targets[:, :1].astype(np.float64), outputs.numpy() * self._spread
        if self._turn:
            return np.asarray((last + changes) % self._turn)
        found = untransform(transform(last, self._data) + changes, self._data)
        return found.clip(*self._bounds.span)

    def score(self, predictions: NDArray[Any], examples: Examples) -> float:
        errors = self._difference(predictions, examples.targets[:, 1:])
        return float(np.mean(np.square(errors, dtype=np.float64)))

    def score_step(self, examples: Examples) -> float:
        return 0.0

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        return self.score(predictions, examples) / (self.baseline(examples) or 1)

    def baseline(self, examples: Examples) -> float:
        return self.score(examples.targets[:, :1], examples)

    def _difference(self, values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(shortest(values - others, self._turn) if self._turn else values - others)

    def _nearest(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of all outputs that give the same angle, those closest to the targets."""
        if not self._turn:
            return outputs
        errors: Tensor = shortest(outputs - targets, self._turn / self._spread)
        return targets + errors
