"""What checks and payout rules may look at when they measure a round."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.bearings import Bearings, take_bearings
from fedsense.rules.blocks import stacked_blocks
from fedsense.wire.layout import WEIGHTS, Layer
from fedsense.wire.model import Floats, Model
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Update

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator


@dataclass(frozen=True, eq=False)
class Scene:
    """The round's well-formed updates, in order of their authors' addresses."""

    base: Model
    names: Sequence[str]
    updates: Sequence[Update]
    reference: "Evaluator | None"
    # What checks remember in private between rounds, as integers. They replace their entries.
    histories: Tensors
    # A call, as finding it takes torch.
    first_layer: Callable[[], Layer | None] = lambda: None

    @property
    def evaluator(self) -> "Evaluator":
        """For methods that declare that they need reference data."""
        assert self.reference is not None
        return self.reference

    @cached_property
    def norms(self) -> list[int]:
        """The length of each update's weights, in units of the model's fixed point."""
        sections = [update.sections[WEIGHTS] for update in self.updates]
        return [
            math.isqrt(int(np.einsum("i,i", values, values, dtype=np.int64))) << exponent
            for values, exponent in sections
        ]

    @cached_property
    def gram(self) -> NDArray[np.int64]:
        """Exact inner products of the updates' weight values, without their exponents."""
        rows = [update.sections[WEIGHTS].values for update in self.updates]
        gram = np.zeros((len(rows), len(rows)), np.int64)
        for _, block in stacked_blocks(rows):
            gram += (block @ block.T).astype(np.int64)
        return gram

    @cached_property
    def bearings(self) -> Bearings:
        rows = [update.sections[WEIGHTS].values for update in self.updates]
        return take_bearings(self.names, rows, self.base.sections[WEIGHTS], self.histories)

    def model_with(self, change: Floats) -> Floats:
        return {name: values + change[name] for name, values in self.base.floats.items()}
