"""How a model's numbers are split into named sections, and sections into chunks."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WEIGHTS, BUFFERS, COUNTERS = "weights", "buffers", "counters"
# Where only the head is shared, the rest of each section. No update changes or carries these.
BACKBONE = {name: f"backbone_{name}" for name in (WEIGHTS, BUFFERS, COUNTERS)}
# One number that some trainers send, such as a loss. A model holds the last round's median.
CLAIM = "claim"
# What an update says of its author's data, for the filter alone. No model takes any of it.
PROBE, DATA_SKETCH = EVIDENCE = "probe", "data_sketch"
PROBE_FEATURES = 128

# One unit of a section is 2**-bits. Weights reach +-512 and buffers +-32,768 in 32 bits.
FRACTION_BITS = {WEIGHTS: 22, BUFFERS: 16, COUNTERS: 0, CLAIM: 0, PROBE: 22, DATA_SKETCH: 16}
FRACTION_BITS |= {rest: FRACTION_BITS[name] for name, rest in BACKBONE.items()}

# The length of each section.
Sizes = Mapping[str, int]


def sent(sizes: Sizes) -> dict[str, int]:
    """The sections that an update carries. It is zero in the others."""
    return {name: size for name, size in sizes.items() if name not in BACKBONE.values()}


def model_size(sizes: Sizes) -> int:
    """The model's own numbers, as people are told of it."""
    return sum(size for name, size in sizes.items() if name not in EVIDENCE)


class Layer(NamedTuple):
    """A matrix among the weights, with a row for each output."""

    span: slice
    rows: int
    columns: int
    # What is added to each output.
    bias: slice | None = None


class Chunk(NamedTuple):
    """The same run of coordinates in a model and in each update to it: one Merkle leaf."""

    section: str
    section_index: int
    span: slice


def chunks(sizes: Sizes) -> tuple[Chunk, ...]:
    """About 128 chunks of 32 to 2,048 coordinates, with sections in order of name.

    A disputed chunk becomes public and is summed on the chain, so chunks are small.
    """
    return _chunks(tuple(sorted(sizes.items())))


@lru_cache(maxsize=16)
def _chunks(sizes: tuple[tuple[str, int], ...]) -> tuple[Chunk, ...]:
    length = min(max(-(-sum(size for _, size in sizes) // 128), 32), 2048)
    return tuple(
        Chunk(section, index, slice(start, start + length))
        for index, (section, size) in enumerate(sizes)
        for start in range(0, size, length)
    )


def chunk_bytes(sections: Mapping[str, NDArray[Any]]) -> Iterator[tuple[int, memoryview]]:
    """Each chunk's section index, and its values as they lie in memory."""
    views = {name: np.ascontiguousarray(values).data for name, values in sections.items()}
    every = chunks({name: len(values) for name, values in sections.items()})
    return ((index, views[name][span]) for name, index, span in every)
