"""A count sketch: each weight is added, with a random sign, to one of a few counters.

A weight is read back as its counter times its sign. That is right on average, and every update has
a hash of its own, so the errors of a round's updates cancel in their sum.
"""

from hashlib import sha256, shake_128
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.codecs import levels
from fedsense.codecs.compressed import Bytes, Compressed
from fedsense.codecs.feedback import Encoder

_SEED_BYTES = 16
_FEWEST_COUNTERS = 1024


class Sketch(Compressed):
    title: ClassVar[str] = "Count sketch"
    summary: ClassVar[str] = (
        "A sixteenth of the bytes. It adds noise, which only a large round averages away."
    )

    fold: int = Field(
        4, ge=2, le=1000, title="Weights to a counter", description="More is smaller, and noisier."
    )
    bits: levels.Bits = 4

    def encoder(self) -> Encoder:
        # The error is larger than the change, so feeding it back would make it grow without end.
        return Encoder(self.quantise, feeds_back=False)

    def payload_bytes(self, size: int) -> int:
        return _SEED_BYTES + levels.payload_bytes(self._shape(size)[1], self.bits)

    def compress(self, units: NDArray[np.float32]) -> tuple[Bytes, int]:
        # From the change itself, so that a run repeats, and two copies of one change stay twins.
        seed = sha256(units.data).digest()[:_SEED_BYTES]
        runs, width = self._shape(len(units))
        signs, shifts = _hashes(seed, len(units), runs, width)
        signed = np.zeros((runs, width), np.float32)
        np.multiply(units, signs, out=signed.reshape(-1)[: len(units)])
        counters = np.zeros(width, np.float32)
        for run, shift in zip(signed, shifts, strict=True):
            counters += np.roll(run, shift)
        payload, exponent = levels.compress(counters, self.bits)
        return np.concatenate([np.frombuffer(seed, np.uint8), payload]), exponent

    def expand(self, payload: Bytes, size: int) -> NDArray[np.int16]:
        runs, width = self._shape(size)
        signs, shifts = _hashes(payload[:_SEED_BYTES].tobytes(), size, runs, width)
        counters = levels.expand(payload[_SEED_BYTES:], width, self.bits)
        return np.concatenate([np.roll(counters, -shift) for shift in shifts])[:size] * signs

    def _shape(self, size: int) -> tuple[int, int]:
        """The weights as runs that are each as long as the row of counters."""
        width = min(max(-(-size // self.fold), _FEWEST_COUNTERS), size)
        return -(-size // width), width


def _hashes(seed: bytes, size: int, runs: int, width: int) -> tuple[NDArray[np.int8], list[int]]:
    """A sign for each weight, and how far each run is turned before it meets the counters."""
    stream = shake_128(seed).digest(4 * runs + size // 8 + 1)
    shifts = np.frombuffer(stream, "<u4", runs) % width
    ones = np.unpackbits(np.frombuffer(stream, np.uint8, offset=4 * runs), count=size)
    return 1 - 2 * ones.view(np.int8), shifts.tolist()
