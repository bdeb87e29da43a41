"""A box and a class for each object in an image."""

from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.data.examples import Examples
from fedsense.data.yolo import CLASS, NO_OBJECT
from fedsense.errors import BadInputError
from fedsense.kinds.dataset import Dataset, draw_at_random
from fedsense.kinds.detect.boxes import suppress
from fedsense.kinds.detect.dataset import DetectionDataset
from fedsense.kinds.detect.loss import detection_losses
from fedsense.kinds.detect.outputs import InPixels, counts_in_words, detection_table
from fedsense.kinds.detect.precision import mean_average_precisions
from fedsense.models.cells import SIDES, Cells, cell_count
from fedsense.spec.published import Scale, Schema
from fedsense.spec.settings import TaskSettings

_MOST_CLASSES = 1000
_MOST_CANDIDATES = 300
_MOST_FOUND = 100
_MOST_OVERLAP = 0.6
_LEAST_CONFIDENCE = 0.001


class Detect:
    metric: ClassVar[str] = "map50"
    goal: ClassVar[Literal["lower", "higher"]] = "higher"
    baseline_name: ClassVar[str] = "the previous image's boxes"
    single_label: ClassVar[bool] = False
    loss_spread: ClassVar[float] = 1.0

    def __init__(self, settings: TaskSettings, schema: Schema) -> None:
        self.classes = schema.categories.get(CLASS, ())
        self._size = settings.data.image_size
        if settings.data.format != "yolo":
            raise BadInputError('a detect task needs data.format = "yolo"')
        if settings.train.loss:
            raise BadInputError("a detect task has a loss of its own: leave train.loss out")
        if not 1 <= len(self.classes) <= _MOST_CLASSES:
            raise BadInputError(
                f"a detect task needs 1 to {_MOST_CLASSES:,} classes, in its reference's data.yaml "
                f"or in data.labels, and has {len(self.classes):,}"
            )
        self.cells = Cells(self._size)

    @staticmethod
    def schema_for(settings: TaskSettings, reference: Examples | None) -> Schema:
        size = settings.data.image_size
        found = () if reference is None else reference.categories.get(CLASS, ())
        return Schema(
            shape=(size, 3 * size),
            inputs=Scale(centre=(0.0,), spread=(255.0,)),
            categories={CLASS: settings.data.labels or found},
        )

    draw = staticmethod(draw_at_random)

    @property
    def outputs(self) -> int:
        return cell_count(self._size) * (SIDES + len(self.classes))

    def dataset(self, examples: Examples) -> Dataset:
        return DetectionDataset(examples)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return detection_losses(outputs, targets, self.cells)

    def forgive_skew(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs

    def predictions(self, outputs: Tensor, examples: Examples) -> NDArray[Any]:
        """[images, boxes, 6]: class, corners and confidence, the most confident first."""
        found = np.zeros((len(outputs), _MOST_FOUND, 6), np.float32)
        found[..., 0] = NO_OBJECT
        for rows, corners, logits in zip(found, *self.cells.decode(outputs), strict=True):
            odds, places = logits.flatten().sigmoid().topk(min(_MOST_CANDIDATES, logits.numel()))
            places = places[odds >= _LEAST_CONFIDENCE]
            boxes = corners[places // len(self.classes)].clamp(0, 1)
            classes = places % len(self.classes)
            kept = suppress(boxes, classes, _MOST_OVERLAP)[:_MOST_FOUND]
            rows[: len(kept)] = torch.column_stack([classes[kept], boxes[kept], odds[kept]]).numpy()
        return found

    def score(self, predictions: NDArray[Any], examples: Examples) -> float:
        return float(mean_average_precisions(predictions, examples.targets)[0])

    def other_scores(self, predictions: NDArray[Any], examples: Examples) -> dict[str, float]:
        return {"map50_95": float(mean_average_precisions(predictions, examples.targets).mean())}

    def score_step(self, examples: Examples) -> float:
        _, counts = np.unique(
            examples.targets[examples.targets[..., 0] >= 0, 0], return_counts=True
        )
        # One object of the rarest class, and one of the 101 levels of recall.
        return (1 / int(counts.min()) + 0.01) / len(counts) if len(counts) else 0.0

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        return 1 - self.score(predictions, examples)

    def baseline(self, examples: Examples) -> float:
        """What guessing scores when it knows where objects tend to be: persistence, for video."""
        earlier = np.roll(examples.targets, 1, axis=0)
        earlier[0] = NO_OBJECT
        return self.score(np.pad(earlier, ((0, 0), (0, 0), (0, 1)), constant_values=1), examples)

    @torch.no_grad()
    def table(self, module: nn.Module, examples: Examples) -> pl.DataFrame:
        found = [
            self.predictions(module(each), examples) for each in DetectionDataset(examples).passes()
        ]
        return detection_table(np.concatenate(found), self.classes, examples)

    def in_words(self, values: NDArray[Any]) -> list[str]:
        return counts_in_words(values, self.classes)

    def graph(self, module: nn.Module) -> tuple[nn.Module, dict[str, Tensor], str]:
        example = torch.zeros(1, self._size, self._size, 3)
        return InPixels(module, self._size), {"images": example}, "boxes"
