"""Every weight in eight bits, or fewer."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.codecs import levels
from fedsense.codecs.compressed import Bytes, Compressed


class Int8(Compressed):
    title: ClassVar[str] = "Coarser numbers"
    summary: ClassVar[str] = (
        "Half the bytes at 8 bits, and an eighth at 2. Learning barely changes."
    )

    bits: levels.Bits = 8

    def payload_bytes(self, size: int) -> int:
        return levels.payload_bytes(size, self.bits)

    def compress(self, units: NDArray[np.float32]) -> tuple[Bytes, int]:
        return levels.compress(units, self.bits)

    def expand(self, payload: Bytes, size: int) -> NDArray[np.int16]:
        return levels.expand(payload, size, self.bits)
