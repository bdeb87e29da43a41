"""How a model's numbers are split into named sections, and sections into chunks."""

from collections.abc import Mapping
from typing import NamedTuple

WEIGHTS, BUFFERS, COUNTERS = "weights", "buffers", "counters"

# One unit of a section is 2**-bits. Weights reach +-512 and buffers +-32,768 in 32 bits.
FRACTION_BITS = {WEIGHTS: 22, BUFFERS: 16, COUNTERS: 0}

# The length of each section.
Sizes = Mapping[str, int]


class Chunk(NamedTuple):
    """The same run of coordinates in a model and in each update to it: one Merkle leaf."""

    section: str
    section_index: int
    span: slice


def chunks(sizes: Sizes) -> list[Chunk]:
    """About 128 chunks of 32 to 2,048 coordinates, with sections in order of name.

    A disputed chunk becomes public and is summed on the chain, so chunks are small.
    """
    length = min(max(-(-sum(sizes.values()) // 128), 32), 2048)
    return [
        Chunk(section, index, slice(start, start + length))
        for index, section in enumerate(sorted(sizes))
        for start in range(0, sizes[section], length)
    ]
