"""What checks and payout rules may look at when they measure a round."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.validation_losses import LossEvaluator, LossQuery, evaluate_locally
from fedsense.wire.layout import WEIGHTS, Layer
from fedsense.wire.model import Floats, Model
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Update

if TYPE_CHECKING:
    from torch import Tensor

    from fedsense.training.evaluator import Evaluator

Result = TypeVar("Result")

# Few enough that memory stays small, and that float64 products add up exactly.
_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class _Weights:
    """One update's values at a time, since a large round's lie on disk."""

    updates: Sequence[Update]

    def __iter__(self) -> Iterator[NDArray[np.int16]]:
        return (update.sections[WEIGHTS].values for update in self.updates)


@dataclass(frozen=True, eq=False)
class RoundContext:
    """The round's well-formed updates, in order of their authors' addresses."""

    base: Model
    names: Sequence[str]
    updates: Sequence[Update]
    reference: "Evaluator | None"
    # What checks remember in private between rounds, as integers. They replace their entries.
    private_state: Tensors
    # Functions, since finding a layer loads torch.
    first_layer: Callable[[], Layer | None] = lambda: None
    class_layer: Callable[[], Layer | None] = lambda: None
    loss_evaluator: LossEvaluator = evaluate_locally
    _computed: dict[object, object] = field(default_factory=dict, init=False)

    @property
    def evaluator(self) -> "Evaluator":
        """For methods that declare that they need reference data."""
        assert self.reference is not None
        return self.reference

    @cached_property
    def base_outputs(self) -> "Tensor":
        return self.evaluator.outputs(self.base.floats)

    @property
    def weights(self) -> Iterable[NDArray[np.int16]]:
        return _Weights(self.updates)

    def losses(
        self, anchor: Floats, factors: Sequence[dict[str, float]], *, forgive_skew: bool = False
    ) -> list[float]:
        """For each update, the loss on the reference data of `anchor + factor * update`."""
        query = LossQuery(anchor, self.names, factors, forgive_skew)
        return [loss for (loss,) in self.loss_evaluator(self.evaluator, query, self.updates)]

    def fold_losses(
        self, anchor: Floats, factors: Sequence[dict[str, float]], folds: int
    ) -> list[list[float]]:
        """Those losses, on each of so many parts of the reference data."""
        query = LossQuery(anchor, self.names, factors, folds=folds)
        return self.loss_evaluator(self.evaluator, query, self.updates)

    @property
    def norms(self) -> list[int]:
        return [update.norm for update in self.updates]

    @cached_property
    def gram(self) -> NDArray[np.int64]:
        """Exact inner products of the updates' weight values, without their exponents."""
        rows = list(self.weights)
        gram = np.zeros((len(rows), len(rows)), np.int64)
        for start in range(0, len(rows[0]), _COLUMNS):
            block = np.stack([row[start : start + _COLUMNS] for row in rows], dtype=np.float64)
            gram += (block @ block.T).astype(np.int64)
        return gram

    def once(self, compute: Callable[["RoundContext"], Result]) -> Result:
        """`compute(self)`, worked out only once however many checks ask for it."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(Result, self._computed[compute])

    def model_with(self, change: Floats) -> Floats:
        return {name: values + change[name] for name, values in self.base.floats.items()}
