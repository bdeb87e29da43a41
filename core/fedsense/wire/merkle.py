"""SHA-256 Merkle trees of fixed depth, in which a leaf's place is part of its proof."""

from collections.abc import Sequence
from hashlib import sha256
from operator import add

_ZERO = bytes(32)


class MerkleTree:
    """Leaves are 32-byte hashes, padded with zero hashes to a power of two."""

    def __init__(self, leaves: Sequence[bytes]) -> None:
        level, padding = list(leaves) or [_ZERO], _ZERO
        self._levels = [level]
        while len(level) > 1:
            if len(level) % 2:
                level.append(padding)
            level = [sha256(pair).digest() for pair in map(add, level[::2], level[1::2])]
            padding = sha256(padding + padding).digest()
            self._levels.append(level)

    @property
    def root(self) -> str:
        return self._levels[-1][0].hex()

    def proof(self, index: int) -> list[bytes]:
        """The siblings on the way from a leaf to the root."""
        return [level[(index >> height) ^ 1] for height, level in enumerate(self._levels[:-1])]
