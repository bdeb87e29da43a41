"""YOLO11n, built from ultralytics' layers. They are AGPL, so no other module imports them."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fedsense.errors import BadInputError
from fedsense.models import Dimensions
from fedsense.models.cells import SIDES, cell_count
from fedsense.models.checkpoints import read_checkpoint
from fedsense.wire.records import Record

# Rounds are short, and the running statistics must keep up with the weights within one.
_STATISTICS_MOMENTUM = 0.1
_STATISTICS_EPSILON = 1e-3
# A fresh head sees an object in one cell of a hundred, and draws boxes about two cells wide.
_FIRST_LOGIT = -4.6
_FIRST_BIN_SLOPE = -0.7


class Yolo11n(Record):
    title: ClassVar[str] = "YOLO11n object detector"
    summary: ClassVar[str] = (
        "Finds objects in photographs. Everyone needs fedsense[detect], which is under the AGPL."
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32",
        title="Precision of training",
        description="bfloat16 is faster on processors that have it, and far slower on others.",
    )

    def build(self, dimensions: Dimensions) -> nn.Module:
        per_cell, rest = divmod(dimensions.outputs, cell_count(dimensions.steps) or 1)
        if dimensions.features != 3 * dimensions.steps or rest or per_cell <= SIDES:
            raise BadInputError('the model yolo11n is for kind = "detect"')
        return _Detector(_layers(classes=per_cell - SIDES), self.precision == "bfloat16")

    def head(self, module: nn.Module) -> Sequence[str]:
        return ["model.23"]

    def read_weights(self, path: Path) -> dict[str, Tensor]:
        return read_checkpoint(path)


class _Detector(nn.Module):
    """Tensors have the names that they have in ultralytics' own checkpoints."""

    def __init__(self, layers: Any, trains_in_bfloat16: bool) -> None:
        super().__init__()
        self.model = layers
        self._trains_in_bfloat16 = trains_in_bfloat16
        head = layers[-1]
        # A fixed convolution that takes an expectation, which must not be trained or shared.
        del head.dfl
        self._bins = head.reg_max
        with torch.no_grad():
            for sides, classes in zip(head.cv2, head.cv3, strict=True):
                sides[-1].bias.copy_(_FIRST_BIN_SLOPE * torch.arange(self._bins).repeat(SIDES))
                classes[-1].bias.fill_(_FIRST_LOGIT)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps, layer.momentum = _STATISTICS_EPSILON, _STATISTICS_MOMENTUM

    def forward(self, images: Tensor) -> Tensor:
        # Judging is always in float32, so that an auditor's machine gives the same figures.
        side = int(images.shape[1])
        reduced = self.training and self._trains_in_bfloat16
        with torch.autocast(images.device.type, torch.bfloat16, enabled=reduced):
            sides, logits = self._maps(images.reshape(-1, side, side, 3).permute(0, 3, 1, 2))
        odds = sides.float().reshape(-1, cell_count(side), SIDES, self._bins).softmax(dim=3)
        distances = odds @ torch.arange(self._bins, dtype=odds.dtype, device=odds.device)
        return torch.cat([distances, logits.float()], dim=2).flatten(1)

    def _maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        *body, head = self.model
        seen = [pixels]
        for layer in body:
            # `f` numbers the layers that this one reads from, and -1 is the one before.
            sources = [seen[at if at < 0 else at + 1] for at in np.atleast_1d(layer.f)]
            seen.append(layer(sources if len(sources) > 1 else sources[0]))
        levels = [seen[at + 1] for at in head.f]

        def by_cell(branches: nn.ModuleList) -> Tensor:
            maps = (branch(level) for branch, level in zip(branches, levels, strict=True))
            return torch.cat([each.permute(0, 2, 3, 1).flatten(1, 2) for each in maps], dim=1)

        return by_cell(head.cv2), by_cell(head.cv3)


def _layers(classes: int) -> Any:
    parse_model, description = _ultralytics()
    return parse_model(description() | {"nc": classes, "scale": "n"}, ch=3, verbose=False)[0]


@cache
def _ultralytics() -> tuple[Any, Any]:
    """Only the layers are used. Its trainer and predictor, which report events, never run."""
    is_first = "ultralytics" not in sys.modules
    with _offline_and_apart(), torch.device("cpu"):
        try:
            from ultralytics.nn.tasks import parse_model
            from ultralytics.utils import ROOT, SETTINGS, YAML
        except ImportError as error:
            raise BadInputError(
                f"the model yolo11n needs ultralytics, which is under the AGPL ({error}). "
                'If that licence suits you: pip install "fedsense[detect]"'
            ) from None
        if is_first:
            SETTINGS.update(sync=False)
    return parse_model, lambda: YAML.load(ROOT / "cfg/models/11/yolo11.yaml")


@contextmanager
def _offline_and_apart() -> Iterator[None]:
    """Importing ultralytics would look up two host names, write to the user's settings, and change
    the environment, `torch.save` and how arrays print."""
    environment, save = dict(os.environ), torch.save
    with (
        tempfile.TemporaryDirectory() as settings,
        np.printoptions(),
        torch._tensor_str.printoptions(),
    ):
        os.environ.update(
            YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=settings
        )
        try:
            yield
        finally:
            torch.save = save
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
