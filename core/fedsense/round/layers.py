"""Where a model's layers lie among its flat values."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedsense.spec.published import TaskDefinition
from fedsense.wire.layout import Layer

if TYPE_CHECKING:
    from fedsense.training.problem import Problem


class ModelLayers:
    """Each is found on first use, since that loads torch, which a public audit does without."""

    def __init__(self, definition: TaskDefinition) -> None:
        self._definition = definition

    @cached_property
    def variances(self) -> NDArray[np.bool_]:
        """Which of the buffers' values are variances."""
        return self._problem().network().variances()

    @cached_property
    def first(self) -> Layer | None:
        return self._problem().network().first_layer()

    @cached_property
    def classes(self) -> Layer | None:
        return self._problem().class_layer()

    def _problem(self) -> "Problem":
        from fedsense.training.problem import Problem

        return Problem(self._definition.settings, self._definition.data_schema)
