"""The shared model, in fixed point, so that every machine derives the same bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedsense.errors import BadInputError
from fedsense.wire.cid import cid_of
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS, Sizes, chunk_bytes
from fedsense.wire.merkle import MerkleTree
from fedsense.wire.tensors import expect_shapes, pack_tensors, unpack_tensors

FORMAT = "fedsense-model/1"
_ANNEX = "annex"

# A model, or a change to one, in real numbers: one flat array for each section.
Floats = dict[str, NDArray[np.float32]]


@dataclass(frozen=True, eq=False)
class Model:
    sections: Mapping[str, NDArray[np.int32]]
    # What a task that forks keeps beside its main model. The CID covers it, and the root does not.
    annex: NDArray[np.int32] | None = None

    @classmethod
    def from_floats(cls, floats: Floats) -> Self:
        sections = {}
        for name, values in floats.items():
            units = np.rint(np.ldexp(values, FRACTION_BITS[name]))
            if not (np.abs(units) < 2**31).all():
                bound = 2 ** (31 - FRACTION_BITS[name])
                raise BadInputError(f"the model's {name} must be finite and within ±{bound:,}")
            sections[name] = units.astype(np.int32)
        return cls(sections)

    @classmethod
    def from_bytes(cls, content: bytes, sizes: Sizes) -> Self:
        sections = unpack_tensors(content, FORMAT)
        expected = {name: (np.int32, size) for name, size in sizes.items()}
        if _ANNEX in sections:
            expected[_ANNEX] = (np.int32, sections[_ANNEX].size)
        expect_shapes(sections, expected)
        return cls(sections, sections.pop(_ANNEX, None))

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(values) for name, values in self.sections.items()}

    @cached_property
    def floats(self) -> Floats:
        return {
            name: np.multiply(values, 2.0 ** -FRACTION_BITS[name], dtype=np.float32)
            for name, values in self.sections.items()
        }

    @cached_property
    def largest_weight(self) -> int:
        weights = self.sections[WEIGHTS]
        return max(int(weights.max()), -int(weights.min()))

    @cached_property
    def content(self) -> bytes:
        annex = {} if self.annex is None else {_ANNEX: self.annex}
        return pack_tensors({**self.sections, **annex}, FORMAT)

    @cached_property
    def cid(self) -> str:
        return cid_of(self.content)

    @cached_property
    def tree(self) -> MerkleTree:
        """A leaf is SHA-256 of the section's index (one byte) and little-endian 32-bit values."""
        every = chunk_bytes(self.sections)
        return MerkleTree([sha256(bytes([index]) + values).digest() for index, values in every])


def largest_model_bytes(sizes: Sizes, spare_models: int = 0) -> int:
    """A bound on the size of a model's file, for reading one from a stranger."""
    return 4 * sum(sizes.values()) * (1 + spare_models) + 1024
