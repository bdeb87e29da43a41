"""Kinds of task. A kind owns batches, loss, metric and baseline; nothing else asks which it is."""

from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples, Indices
from fedsense.spec.family import Family
from fedsense.spec.published import Schema
from fedsense.spec.settings import TaskSettings

if TYPE_CHECKING:
    from torch import Tensor

    from fedsense.kinds.dataset import Dataset


class Kind(Protocol):
    metric: ClassVar[str]
    baseline_name: ClassVar[str]
    # How widely the logarithms of honest losses vary once skew is forgiven, beside a classifier's.
    latitude: ClassVar[float]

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

    def error(self, predictions: NDArray[Any], examples: Examples) -> float:
        """The score without units: 0 is perfect, and about 1 is useless."""
        ...

    def baseline(self, examples: Examples) -> float:
        """The score to beat, which takes no model."""
        ...


KINDS = Family[Kind](
    "kind",
    {
        "forecast": "fedsense.kinds.forecast:Forecast",
        "classify": "fedsense.kinds.classify:Classify",
    },
)
