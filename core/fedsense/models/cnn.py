"""Convolutions along time, or across an image. `hidden` gives the channels of each layer."""

from itertools import pairwise
from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from fedsense.models import Dimensions
from fedsense.models.widths import IN_WORDS, Widths
from fedsense.wire.records import Record

_KERNEL = 5
_LONG_WINDOW = 64


class Cnn(Record):
    title: ClassVar[str] = "Convolutions (CNN)"
    summary: ClassVar[str] = "For images and long windows. Small to send, slower to train."
    hidden: Widths = Field((32, 32), min_length=1, **IN_WORDS)

    def build(self, dimensions: Dimensions) -> nn.Module:
        return self._across_image(dimensions) if dimensions.images else self._along_time(dimensions)

    def _along_time(self, dimensions: Dimensions) -> nn.Module:
        # Wider pooling lets a filter span a whole cycle, such as a stride, of a long window.
        pool = 4 if dimensions.steps >= _LONG_WINDOW else 2
        layers: list[nn.Module] = [_AsOneRow()]
        for inputs, outputs in pairwise([dimensions.features, *self.hidden]):
            layers += [
                nn.Conv2d(inputs, outputs, (1, _KERNEL), padding=(0, _KERNEL // 2)),
                nn.MaxPool2d((1, pool), ceil_mode=True),
                nn.ReLU(),
            ]
        # Averaging over time makes the model indifferent to where a window happens to start.
        head = nn.Linear(self.hidden[-1], dimensions.outputs)
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)

    def _across_image(self, dimensions: Dimensions) -> nn.Module:
        height, width = dimensions.steps, dimensions.features
        layers: list[nn.Module] = [nn.Unflatten(1, (1, height))]
        for inputs, outputs in pairwise([1, *self.hidden]):
            layers += [
                nn.Conv2d(inputs, outputs, _KERNEL, padding="same"),
                nn.MaxPool2d(2, ceil_mode=True),
                nn.ReLU(),
            ]
            height, width = -(-height // 2), -(-width // 2)
        head = nn.Linear(self.hidden[-1] * height * width, dimensions.outputs)
        return nn.Sequential(*layers, nn.Flatten(), head)


class _AsOneRow(nn.Module):
    """A window as an image of one row. Its channels stay last in memory, which Conv1d would undo
    at twice the cost."""

    def forward(self, windows: Tensor) -> Tensor:
        return windows.transpose(1, 2).unsqueeze(2)
