"""What a detector gives its user: a table of boxes, counts in words, and an ONNX graph."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.data.examples import Examples
from fedsense.models.cells import Cells

# Boxes less sure than this count towards the score, and are not shown.
_CONFIDENT = 0.25
_CORNERS = ("left", "top", "right", "bottom")


def detection_table(
    found: NDArray[Any], classes: Sequence[str], examples: Examples
) -> pl.DataFrame:
    """A row for each object found, in the pixels of its file."""
    assert examples.origin is not None
    files = examples.origin.groups
    image, place = np.nonzero(found[..., 5] >= _CONFIDENT)
    boxes = found[image, place].astype(np.float64)
    sizes = np.column_stack([files["width"], files["height"]] * 2)[image]
    corners = np.minimum(boxes[:, 1:5] * sizes.max(axis=1, keepdims=True), sizes).round(1)
    return pl.DataFrame(
        {
            "image": pl.Series(files["image"][image], dtype=pl.String),
            "prediction": pl.Series(np.take(classes, boxes[:, 0].astype(int)), dtype=pl.String),
            "confidence": boxes[:, 5].round(4),
            **dict(zip(_CORNERS, corners.T, strict=True)),
        }
    )


def counts_in_words(boxes: NDArray[Any], classes: Sequence[str]) -> list[str]:
    """For each image, how many of each class were found with confidence, or labelled."""
    shown = (boxes[..., 0] >= 0) & (boxes[..., 5:] >= _CONFIDENT).all(axis=2)
    counts = (Counter(rows[kept, 0].astype(int)) for rows, kept in zip(boxes, shown, strict=True))
    return [
        ", ".join(f"{count} {classes[at]}" for at, count in found.most_common()) or "nothing"
        for found in counts
    ]


class InPixels(nn.Module):
    """From images [examples, height, width, 3] of 0 to 255, to each cell's corners in pixels and
    its confidence in each class. Suppressing overlapping boxes is left to the user."""

    def __init__(self, network: nn.Module, image_size: int) -> None:
        super().__init__()
        self.network, self._cells, self._size = network, Cells(image_size), image_size

    def forward(self, images: Tensor) -> Tensor:
        corners, logits = self._cells.decode(self.network(images.flatten(2) / 255))
        return torch.cat([corners * self._size, logits.sigmoid()], dim=2)
