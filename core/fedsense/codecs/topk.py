"""Only the weights that changed most. The others are sent later (Deep Gradient Compression)."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.codecs import levels, positions
from fedsense.codecs.compressed import Bytes, Compressed
from fedsense.codecs.feedback import Encoder

# Fewer would save next to nothing beside the signature and headers that go with any update.
_FEWEST = 512


class TopK(Compressed):
    title: ClassVar[str] = "Largest changes only"
    summary: ClassVar[str] = (
        "Under a sixtieth of the bytes, for a large model. The filter has less to go on."
    )

    percent: float = Field(
        1.7, gt=0, le=100, title="Share of the weights to send, in percent",
        description="Less is smaller, and learns more slowly.",
    )  # fmt: skip
    bits: levels.Bits = 2
    momentum: float = Field(0.5, ge=0, lt=1)

    def encoder(self) -> Encoder:
        return Encoder(self.quantise, momentum=self.momentum)

    def payload_bytes(self, size: int) -> int:
        count = self._count(size)
        return positions.payload_bytes(count, size) + levels.payload_bytes(count, self.bits)

    def compress(self, units: NDArray[np.float32]) -> tuple[Bytes, int]:
        chosen = _largest(np.abs(units), self._count(len(units)))
        values, exponent = levels.compress(units[chosen], self.bits)
        return np.concatenate([positions.pack(chosen, len(units)), values]), exponent

    def expand(self, payload: Bytes, size: int) -> NDArray[np.int16]:
        count = self._count(size)
        places, values = np.split(payload, [positions.payload_bytes(count, size)])
        weights = np.zeros(size, np.int16)
        weights[positions.unpack(places, count, size)] = levels.expand(values, count, self.bits)
        return weights

    def _count(self, size: int) -> int:
        return min(max(math.ceil(size * self.percent / 100), _FEWEST), size)


def _largest(sizes: NDArray[np.float32], count: int) -> NDArray[np.int64]:
    """In rising order. Ties go to the first, whatever order NumPy's selection leaves them in."""
    least = np.partition(sizes, -count)[-count]
    chosen = sizes > least
    chosen[np.flatnonzero(sizes == least)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)
