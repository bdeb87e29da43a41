"""Architectures. Each maps a batch [examples, steps, features] to [examples, outputs]."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from fedsense.spec.family import Family

if TYPE_CHECKING:
    from torch import nn


class Dimensions(NamedTuple):
    """For images, steps and features are height and width."""

    steps: int
    features: int
    outputs: int
    images: bool


class Architecture(Protocol):
    def build(self, dimensions: Dimensions) -> "nn.Module":
        """A module whose training draws no random numbers, so that runs can be repeated."""
        ...


MODELS = Family[Architecture](
    "model",
    {
        "mlp": "fedsense.models.mlp:Mlp",
        "cnn": "fedsense.models.cnn:Cnn",
        "lstm": "fedsense.models.recurrent:Lstm",
        "lstm-per-label": "fedsense.models.streams:LstmPerLabel",
        "gru": "fedsense.models.recurrent:Gru",
        "yolo11n": "fedsense.models.yolo:Yolo11n",
    },
)
