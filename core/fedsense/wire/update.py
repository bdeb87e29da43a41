"""A participant's change to the model: named sections of 16-bit integers."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.layout import FRACTION_BITS, WEIGHTS, chunk_bytes
from fedsense.wire.merkle import MerkleTree
from fedsense.wire.model import Floats

MAX_EXPONENT = 15
SALT_BYTES = 32

_BLOCK = 1 << 15


class Section(NamedTuple):
    """A change of `values * 2**exponent` units of the model's fixed point."""

    values: NDArray[np.int16]
    exponent: int


@dataclass(frozen=True, eq=False)
class Update:
    sections: Mapping[str, Section]
    salt: bytes = field(default_factory=lambda: secrets.token_bytes(SALT_BYTES))

    def floats(self, scale: float | Mapping[str, float] = 1.0) -> Floats:
        """Times one scale, or one for each section."""
        scales = scale if isinstance(scale, Mapping) else dict.fromkeys(self.sections, scale)
        return {
            name: values * np.float32(scales[name] * 2.0 ** (exponent - FRACTION_BITS[name]))
            for name, (values, exponent) in self.sections.items()
        }

    def section_floats(self, name: str) -> NDArray[np.float32]:
        values, exponent = self.sections[name]
        return values * np.float32(2.0 ** (exponent - FRACTION_BITS[name]))

    @cached_property
    def norm(self) -> int:
        """The length of the weights' change, in units of the model's fixed point."""
        values, exponent = self.sections[WEIGHTS]
        # A block's sum of squares is far below 2**53, so float64 is exact.
        blocks = (
            values[at : at + _BLOCK].astype(np.float64) for at in range(0, len(values), _BLOCK)
        )
        return math.isqrt(sum(int(block @ block) for block in blocks)) << exponent

    def added_to(self, model: Floats, scales: Mapping[str, float]) -> Floats:
        changes = self.floats(scales).items()
        return {name: np.add(change, model[name], out=change) for name, change in changes}

    def chunk_salt(self, index: int) -> bytes:
        """Each chunk has its own salt, so that opening one says nothing of the others."""
        return sha256(self.salt + index.to_bytes(4, "big")).digest()

    @cached_property
    def tree(self) -> MerkleTree:
        """A leaf is SHA-256 of the chunk's salt and little-endian 16-bit values."""
        every = chunk_bytes({name: section.values for name, section in self.sections.items()})
        return MerkleTree(
            [sha256(self.chunk_salt(at) + values).digest() for at, (_, values) in enumerate(every)]
        )
