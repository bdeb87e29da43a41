"""A participant's change to the model: named sections of 16-bit integers."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.layout import FRACTION_BITS, chunks
from fedsense.wire.merkle import MerkleTree
from fedsense.wire.model import Floats

MAX_EXPONENT = 15
SALT_BYTES = 32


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

    def chunk_salt(self, index: int) -> bytes:
        """Each chunk has its own salt, so that opening one says nothing of the others."""
        return sha256(self.salt + index.to_bytes(4, "big")).digest()

    @cached_property
    def tree(self) -> MerkleTree:
        """A leaf is SHA-256 of the chunk's salt and little-endian 16-bit values."""
        sizes = {name: len(section.values) for name, section in self.sections.items()}
        return MerkleTree(
            [
                sha256(self.chunk_salt(index) + self.sections[name].values[span].tobytes()).digest()
                for index, (name, _, span) in enumerate(chunks(sizes))
            ]
        )
