"""Kinds of task. A kind owns batches, loss, metric and baseline, so the round need not know it."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples, Indices
from fedsense.spec.family import Family
from fedsense.spec.published import Schema
from fedsense.spec.settings import TaskSettings

if TYPE_CHECKING:
    import polars as pl
    from torch import Tensor, nn

    from fedsense.kinds.dataset import Dataset


class Kind(Protocol):
    metric: ClassVar[str]
    # Which way the metric improves.
    goal: ClassVar[Literal["lower", "higher"]]
    baseline_name: ClassVar[str]
    # Whether there is an output for each class, and each example is of exactly one.
    single_label: ClassVar[bool]
    # How widely honest updates' log losses vary after `forgive_skew`, relative to a classifier's.
    loss_spread: ClassVar[float]

    def __init__(self, settings: TaskSettings, schema: Schema) -> None: ...

    @staticmethod
    def schema_for(settings: TaskSettings, reference: Examples | None) -> Schema:
        """Scaler and labels, from the reference or else as declared. Refuses unfit settings."""
        ...

    @staticmethod
    def draw(examples: Examples, count: int, rng: np.random.Generator) -> Indices:
        """A sample that represents the examples, for validation."""
        ...

    @property
    def outputs(self) -> int: ...

    def dataset(self, examples: Examples) -> "Dataset": ...

    def losses(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """The training loss of each example."""
        ...

    def forgive_skew(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Outputs without the part that honest differences between participants explain."""
        ...

    def predictions(self, outputs: "Tensor", examples: Examples) -> NDArray[Any]:
        """In the data's own units or labels."""
        ...

    def score(self, predictions: NDArray[Any], examples: Examples) -> float: ...

    def score_step(self, examples: Examples) -> float:
        """The most that score and error jump when rounding tips one output over a line."""
        ...

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        """The score without units: 0 is perfect, and about 1 is useless."""
        ...

    def baseline(self, examples: Examples) -> float:
        """The score to beat, which takes no model."""
        ...


@runtime_checkable
class CustomOutputs(Protocol):
    """A kind whose predictions are neither labels nor forecasts, and which shows them itself."""

    def table(self, module: "nn.Module", examples: Examples) -> "pl.DataFrame": ...

    def in_words(self, values: NDArray[Any]) -> list[str]:
        """Predictions or targets, each in a few words."""
        ...

    def graph(self, module: "nn.Module") -> tuple["nn.Module", dict[str, "Tensor"], str]:
        """For ONNX: the whole module, an example of each input, and the name of the output."""
        ...


@runtime_checkable
class ExtraScores(Protocol):
    def other_scores(self, predictions: NDArray[Any], examples: Examples) -> dict[str, float]:
        """By name. They are reported beside the score, and decide nothing."""
        ...


KINDS = Family[Kind](
    "kind",
    {
        "forecast": "fedsense.kinds.forecast:Forecast",
        "multilabel": "fedsense.kinds.multilabel:Multilabel",
        "classify": "fedsense.kinds.classify:Classify",
        "detect": "fedsense.kinds.detect:Detect",
    },
)
