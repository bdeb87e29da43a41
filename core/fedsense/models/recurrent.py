"""Recurrent layers whose last state gives the outputs."""

from itertools import pairwise
from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from fedsense.models import Dimensions
from fedsense.models.widths import IN_WORDS, Widths
from fedsense.wire.records import Record

Cell = type[nn.LSTM] | type[nn.GRU]


class Lstm(Record):
    title: ClassVar[str] = "Recurrent (LSTM)"
    summary: ClassVar[str] = "Reads a window step by step. Several times slower to train."
    cell: ClassVar[Cell] = nn.LSTM
    hidden: Widths = Field((32,), min_length=1, **IN_WORDS)

    def build(self, dimensions: Dimensions) -> nn.Module:
        return _Recurrent(self.cell, [dimensions.features, *self.hidden], dimensions.outputs)


class Gru(Lstm):
    title: ClassVar[str] = "Recurrent (GRU)"
    summary: ClassVar[str] = "Like an LSTM, and a quarter smaller to send."
    cell: ClassVar[Cell] = nn.GRU


class _Recurrent(nn.Module):
    def __init__(self, cell: Cell, widths: list[int], outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(cell(*pair, batch_first=True) for pair in pairwise(widths))
        self.head = nn.Linear(widths[-1], outputs)

    def forward(self, windows: Tensor) -> Tensor:
        for layer in self.layers:
            windows, _ = layer(windows)
        outputs: Tensor = self.head(windows[:, -1])
        return outputs
