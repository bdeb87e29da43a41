"""One small LSTM that all outputs share, each reading its own mixtures of the features.

With many rare labels, such as a grid's buses, it learns once what an event looks like in time,
where a plain LSTM must learn that again for each label.
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from fedsense.models import Dimensions
from fedsense.wire.records import Record

# An LSTM's state lies within ±1, and a rare label's odds span many powers of ten.
_GAIN, _FIRST_BIAS = 4.0, -3.0


class LstmPerLabel(Record):
    title: ClassVar[str] = "An LSTM for each label"
    summary: ClassVar[str] = "For dozens of rare labels at once. Small to send, slow to train."
    streams: int = Field(3, ge=1, le=64, title="Mixtures of the columns for each label")
    hidden: int = Field(6, ge=1, le=256, title="Width of the LSTM")

    def build(self, dimensions: Dimensions) -> nn.Module:
        return _PerLabel(dimensions, self.streams, self.hidden)


class _PerLabel(nn.Module):
    def __init__(self, dimensions: Dimensions, streams: int, hidden: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.full((dimensions.outputs,), _FIRST_BIAS))
        self.mix = nn.Linear(dimensions.features, dimensions.outputs * streams)
        self.cell = nn.LSTM(streams, hidden)
        self.head = nn.Linear(hidden, 1)

    def forward(self, windows: Tensor) -> Tensor:
        mixed = self.mix(windows.transpose(0, 1))
        states, _ = self.cell(mixed.reshape(windows.shape[1], -1, self.cell.input_size))
        outputs: Tensor = self.head(states[-1]).reshape(-1, self.bias.shape[0])
        return _GAIN * outputs + self.bias
