"""A multi-layer perceptron over the flattened window."""

from itertools import pairwise
from typing import ClassVar

from pydantic import Field
from torch import nn

from fedsense.models import Dimensions
from fedsense.models.widths import IN_WORDS, Widths
from fedsense.wire.records import Record


class Mlp(Record):
    title: ClassVar[str] = "Dense layers (MLP)"
    summary: ClassVar[str] = "The quickest to train, and enough for most forecasts."
    hidden: Widths = Field((64,), **IN_WORDS)

    def build(self, dimensions: Dimensions) -> nn.Module:
        widths = [dimensions.steps * dimensions.features, *self.hidden]
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(widths[-1], dimensions.outputs))
