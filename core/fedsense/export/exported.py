"""A model with everything it needs to predict, and its safetensors file."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import polars as pl
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fedsense.data.loading import column_names
from fedsense.errors import BadInputError
from fedsense.export.card import Card, Provenance
from fedsense.export.predictions import predict
from fedsense.models.network import named_state
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TrainerChoice, TrainSettings
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense.wire.tensors import METADATA_KEY

SUFFIX = ".safetensors"


class ExportedModel:
    """`module` is the torch module, which works in scaled units."""

    def __init__(self, card: Card) -> None:
        self.card = card
        # Predicting takes no loss or trainer, which might be plug-ins that are not installed here.
        plain = {"train": TrainSettings(), "trainer": TrainerChoice()}
        settings = card.settings.model_copy(update=plain)
        self._problem = Problem(settings, card.data_schema)
        self._network = self._problem.network()
        self.module = self._network.module.eval()

    @classmethod
    def of(cls, spec: TaskDefinition, model: Model, provenance: Provenance | None = None) -> Self:
        schema = spec.data_schema
        card = Card(
            format="fedsense-export/1" if spec.format == 1 else "fedsense-export/2",
            settings=spec.settings,
            data_schema=schema,
            columns=column_names(spec.settings.data, schema.categories),
            provenance=provenance or Provenance(),
            model=model.cid,
            model_sha256=sha256(model.content).hexdigest(),
        )
        exported = cls(card)
        exported._network.load(model.floats)
        return exported

    def predict(
        self,
        data: Path | str,
        *,
        steps: int | None = None,
        read: ReadOptions | Mapping[str, Any] | None = None,
        latest: bool = False,
    ) -> pl.DataFrame:
        """A row for each window of a file or folder and, in a forecast, each step ahead.

        `steps` is the task's horizon by default. `read` holds reading options. With `latest`, only
        the last window of each group is used.
        """
        if not isinstance(read, ReadOptions):
            read = ReadOptions.parse(dict(read or {}), "reading options")
        return predict(self._problem, self.module, Path(data), read, steps, latest=latest)

    def to_bytes(self) -> bytes:
        tensors = {
            name: tensor.detach().clone() for name, tensor in named_state(self.module).items()
        }
        return save(tensors, {METADATA_KEY: self.card.to_bytes().decode()})

    def to_onnx(self, *, quantise: bool = False) -> bytes:
        """A graph from readings to predictions, both unscaled. `quantise` makes weights 8-bit."""
        from fedsense.export.graph import to_onnx

        return to_onnx(self.card, self._problem.kind, self.module, quantise=quantise)

    def save(
        self, path: Path | str, *, onnx: bool = True, quantise: bool = False, replace: bool = False
    ) -> list[Path]:
        """Write the model file and, beside it, the ONNX file. Returns their paths."""
        paths = destinations(Path(path), onnx=onnx, replace=replace)
        contents = [self.to_bytes(), *([self.to_onnx(quantise=quantise)] if onnx else [])]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for each, content in zip(paths, contents, strict=True):
            with each.open("wb" if replace else "xb") as file:
                file.write(content)
        return paths


def destinations(path: Path, *, onnx: bool = True, replace: bool = False) -> list[Path]:
    """The files that saving to `path` would write, unless one is in the way."""
    if path.is_dir():
        raise BadInputError(f"{path} is a folder: name a file, such as {path / 'model'}{SUFFIX}")
    stem = path.with_suffix("") if path.suffix in (SUFFIX, ".onnx") else path
    paths = [Path(f"{stem}{suffix}") for suffix in ([SUFFIX, ".onnx"] if onnx else [SUFFIX])]
    for each in paths:
        if each.exists() and not replace:
            raise BadInputError(f"{each} exists: name another file, or remove it")
    return paths


def load(path: Path | str) -> ExportedModel:
    """The file holds only numbers and JSON, so loading one from a stranger runs none of theirs."""
    if not Path(path).is_file():
        raise BadInputError(f"cannot read {path}: there is no such file")
    try:
        with safe_open(path, "pt") as file:
            card = (file.metadata() or {})[METADATA_KEY]
            found = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError):
        raise BadInputError(
            f"{path} is not a whole {SUFFIX} file from `fedsense task export`"
        ) from None
    exported = ExportedModel(Card.parse(card.encode(), str(path)))
    tensors = named_state(exported.module)
    if _layout(found) != _layout(tensors) or not all(t.isfinite().all() for t in found.values()):
        raise BadInputError(f"{path} holds weights that do not fit the model that it names")
    with torch.no_grad():
        for name, tensor in tensors.items():
            tensor.copy_(found[name])
    return exported


def _layout(tensors: dict[str, Tensor]) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
