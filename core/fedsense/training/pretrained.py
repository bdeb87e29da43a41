"""Starting a task from a model that was trained before, on this task's data or on other."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

import numpy as np
import torch
from pydantic import ConfigDict
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fedsense.data.loading import column_names
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.models import MODELS
from fedsense.models.heads import head_of
from fedsense.models.network import named_state
from fedsense.spec.data import DataSettings
from fedsense.spec.published import Scale, Schema
from fedsense.spec.settings import TaskSettings
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.tensors import METADATA_KEY

# Readings are of the kind that a model knows if their spread is within this factor of its own.
_FAMILIAR = 3


@runtime_checkable
class ReadsWeights(Protocol):
    """An architecture whose weights are also handed out in a format of its own."""

    def read_weights(self, path: Path) -> Mapping[str, Tensor]:
        """By the names that its module gives them. It must run nothing that the file holds."""
        ...


class _Lenient(Record):
    model_config = ConfigDict(extra="ignore")


class _Settings(_Lenient):
    data: DataSettings


class _Card(_Lenient):
    """What matters here of an exported model's card."""

    settings: _Settings
    data_schema: Schema
    columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Pretrained:
    path: Path
    tensors: Mapping[str, Tensor]
    # Plain weights come without one.
    card: _Card | None = None

    @classmethod
    def read(cls, path: Path, settings: TaskSettings) -> Self:
        if not path.is_file():
            raise BadInputError(f"cannot read model.pretrained, {path}: there is no such file")
        LIMITS.enforce("data_bytes", path.stat().st_size, str(path))
        architecture = MODELS.build(settings.model.type, settings.model.options)
        if isinstance(architecture, ReadsWeights) and path.suffix != ".safetensors":
            return cls(path, architecture.read_weights(path))
        try:
            with safe_open(path, "pt") as file:
                card = (file.metadata() or {}).get(METADATA_KEY)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, OSError, RuntimeError) as error:
            raise BadInputError(
                f"{path} cannot be read as a safetensors file ({error}). A .pt or .pkl file can "
                "run code when it is loaded: if you trust yours, save its state_dict with "
                "safetensors.torch.save_file"
            ) from None
        return cls(path, tensors, _Card.parse(card.encode(), str(path)) if card else None)

    def schema(self, data: DataSettings, fitted: Schema) -> Schema:
        """With the model's own scaler for readings like those it knows, so that it goes on exactly
        where it stopped. Other readings keep theirs, which brings them into its range."""
        if self.card is None:
            return fitted
        known, columns = self.card.data_schema, column_names(data, fitted.categories)
        if columns != self.card.columns and sorted(columns) == sorted(self.card.columns):
            raise BadInputError(
                f"{self.path} takes its columns in another order: {', '.join(self.card.columns)}"
            )
        was = self.card.settings.data
        if (columns, data.target, data.transform) != (self.card.columns, was.target, was.transform):
            return fitted
        if not (_familiar(fitted.inputs, known.inputs) and _familiar(fitted.target, known.target)):
            return fitted
        return fitted.model_copy(update={"inputs": known.inputs, "target": known.target})

    def model(self, problem: Problem, fresh: Model) -> Model:
        """The whole backbone must fit. Whatever of the head does not, starts afresh."""
        network = problem.network()
        network.load(fresh.floats)
        head = head_of(problem.architecture, network.module)
        own = named_state(network.module)
        found = {name: list(tensor.shape) for name, tensor in self.tensors.items()}
        misfits = [name for name, tensor in own.items() if found.get(name) != list(tensor.shape)]
        for name in misfits:
            if name not in head or len(misfits) == len(own):
                held = f"has the shape {found[name]}" if name in found else "is missing"
                raise BadInputError(
                    f"{self.path} does not fit the model: {name} {held}, where "
                    f"{list(own[name].shape)} is needed. Check [model], data.features and "
                    "data.window"
                )
        if self.card and self.card.data_schema.labels != problem.schema.labels:
            # An output would stand for another label than the one that it was trained for.
            misfits += head_of(None, network.module)
        with torch.no_grad():
            for name in own.keys() - set(misfits):
                # Quantised weights mean nothing without their scales.
                if own[name].is_floating_point() and not self.tensors[name].is_floating_point():
                    raise BadInputError(f"{self.path}: {name} is not of a floating-point type")
                own[name].copy_(self.tensors[name])
        try:
            return Model.from_floats(fresh.floats | network.floats())
        except BadInputError as error:
            raise BadInputError(f"{self.path}: {error}") from None


def _familiar(fitted: Scale | None, known: Scale | None) -> bool:
    if fitted is None or known is None or len(fitted.centre) != len(known.centre):
        return fitted == known
    ratios = np.divide(fitted.spread, known.spread)
    shifts = np.subtract(fitted.centre, known.centre) / known.spread
    return bool(max(ratios.max(), 1 / ratios.min(), np.abs(shifts).max()) <= _FAMILIAR)
