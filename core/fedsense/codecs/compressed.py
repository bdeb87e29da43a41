"""What the compressing codecs share. Only weights are compressed: other sections go as int16."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fedsense.codecs.feedback import Encoder
from fedsense.codecs.int16 import Int16, nearest_section
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS, Sizes
from fedsense.wire.model import Floats
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Section, Update

Bytes = NDArray[np.uint8]

# Far past what an update can hold, and far short of what float32 can square.
_WILDEST_CHANGE = 2.0**10


@dataclass(frozen=True, eq=False)
class CompressedUpdate(Update):
    payload: Bytes = field(kw_only=True)


class Compressed(Int16):
    @abstractmethod
    def payload_bytes(self, size: int) -> int: ...

    @abstractmethod
    def compress(self, units: NDArray[np.float32]) -> tuple[Bytes, int]:
        """A payload and its exponent, for a change in units of the model's fixed point."""

    @abstractmethod
    def expand(self, payload: Bytes, size: int) -> NDArray[np.int16]:
        """In integers alone, so that all machines agree. Raises BadInputError if malformed."""

    def encoder(self) -> Encoder:
        return Encoder(self.quantise)

    def quantise(self, change: Floats) -> Update:
        weights = change[WEIGHTS].clip(-_WILDEST_CHANGE, _WILDEST_CHANGE)
        payload, exponent = self.compress(weights * np.float32(2 ** FRACTION_BITS[WEIGHTS]))
        sections = {
            name: Section(self.expand(payload, len(values)), exponent)
            if name == WEIGHTS
            else nearest_section(values, name)
            for name, values in change.items()
        }
        return CompressedUpdate(sections, payload=payload)

    def shapes(self, sizes: Sizes) -> dict[str, tuple[type, int]]:
        return super().shapes(sizes) | {WEIGHTS: (np.uint8, self.payload_bytes(sizes[WEIGHTS]))}

    def to_tensors(self, update: Update) -> Tensors:
        if not isinstance(update, CompressedUpdate):
            raise TypeError("only an update that this codec made can be packed by it")
        return super().to_tensors(update) | {WEIGHTS: update.payload}

    def from_tensors(self, tensors: Tensors, sizes: Sizes, salt: bytes) -> Update:
        payload = tensors[WEIGHTS]
        expanded = tensors | {WEIGHTS: self.expand(payload, sizes[WEIGHTS])}
        sections = super().from_tensors(expanded, sizes, salt).sections
        return CompressedUpdate(sections, salt, payload=payload)
