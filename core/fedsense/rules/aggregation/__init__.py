"""Aggregation: an unrounded sum of accepted updates, and the one step that applies it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.model import Model
from fedsense.wire.update import Update

# Shares add up to 2**22. With 16-bit values and exponents up to 15, a sum stays below 2**53.
SHARE_BITS = 22


class Term(NamedTuple):
    update: Update
    weights: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Sum:
    """A change to the model in 2**-22 of its units. Sums of parts add up to that of the whole."""

    sections: Mapping[str, NDArray[np.int64]]

    def __add__(self, other: "Sum") -> "Sum":
        return Sum({name: part + other.sections[name] for name, part in self.sections.items()})


class Aggregator(Protocol):
    # Whether the result is the weighted sum, which is all that the contract can redo.
    linear: ClassVar[bool]
    # Whether more rows earn a larger share.
    by_rows: ClassVar[bool]

    def sum(self, terms: Sequence[Term]) -> Sum: ...


def step(model: Model, total: Sum) -> Model:
    """`old + floor(sum / 2**22)`, held within 32 bits. This is the round's only rounding."""
    sections = {}
    for name, old in model.sections.items():
        new = total.sections[name] >> SHARE_BITS
        new += old
        sections[name] = new.clip(-(2**31), 2**31 - 1, out=new).astype(np.int32)
    return Model(sections)
