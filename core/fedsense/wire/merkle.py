"""SHA-256 Merkle trees of fixed depth, in which a leaf's place is part of its proof."""

from collections.abc import Sequence
from hashlib import sha256


class MerkleTree:
    """Leaves are 32-byte hashes, padded with zero hashes to a power of two."""

    def __init__(self, leaves: Sequence[bytes]) -> None:
        width = 1 << max(len(leaves) - 1, 0).bit_length()
        level = [*leaves, *[bytes(32)] * (width - len(leaves))]
        self._levels = [level]
        while len(level) > 1:
            level = [sha256(level[at] + level[at + 1]).digest() for at in range(0, len(level), 2)]
            self._levels.append(level)

    @property
    def root(self) -> str:
        return self._levels[-1][0].hex()

    def proof(self, index: int) -> list[bytes]:
        """The siblings on the way from a leaf to the root."""
        return [level[(index >> height) ^ 1] for height, level in enumerate(self._levels[:-1])]
