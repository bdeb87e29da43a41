"""Randomness that everyone who knows the seed can repeat."""

from hashlib import sha256

import numpy as np


def derive(*parts: int | str) -> bytes:
    """32 bytes that depend on each part, such as a task's seed, a round and an address."""
    return sha256("/".join(map(str, parts)).encode()).digest()


def generator(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(derive(*parts)))
