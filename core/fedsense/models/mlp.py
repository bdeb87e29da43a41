"""A multi-layer perceptron over the flattened window."""

from itertools import pairwise

from torch import nn

from fedsense.models import Dimensions
from fedsense.models.widths import Widths
from fedsense.wire.records import Record


class Mlp(Record):
    hidden: Widths = (64,)

    def build(self, dimensions: Dimensions) -> nn.Module:
        widths = [dimensions.steps * dimensions.features, *self.hidden]
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(widths[-1], dimensions.outputs))
