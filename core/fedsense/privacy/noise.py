"""Random numbers that nobody can predict without their key: AES-256 in counter mode."""

import math
import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray


class Noise:
    """The key comes from the operating system, unless a replay needs the same numbers again."""

    def __init__(self, key: bytes | None = None) -> None:
        cipher = Cipher(algorithms.AES256(key or secrets.token_bytes(32)), modes.CTR(bytes(16)))
        self._stream = cipher.encryptor()

    def gaussian(self, count: int, deviation: float) -> NDArray[np.float64]:
        """Round what this is added to: a double's last bits can betray the sum's other term."""
        from scipy.special import ndtri

        values: NDArray[np.float64] = ndtri(self._uniform(count))
        values *= deviation
        return values

    def laplace(self, scale: float) -> float:
        one, other = self._uniform(2)
        return scale * math.log(one / other)

    def sample(self, count: int, rate: float) -> NDArray[np.int64]:
        """Poisson sampling: each of `count` is in or out by its own coin."""
        coins = np.frombuffer(self._stream.update(bytes(4 * count)), "<u4")
        return np.flatnonzero(coins < int(rate * 2**32))

    def _uniform(self, count: int) -> NDArray[np.float64]:
        """Never 0 or 1, and symmetric about a half."""
        words = np.frombuffer(self._stream.update(bytes(8 * count)), "<u8")
        halves: NDArray[np.float64] = (words >> np.uint64(12)) + 0.5
        return halves * 2.0**-52
