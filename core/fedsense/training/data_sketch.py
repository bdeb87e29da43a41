"""A sketch of a set of examples. Two sketches' cosine is the share that the sets have in common.

It is a mean of random Fourier features, whose waves are far shorter than the usual gap between
examples. So rounding changes it little, and readings that are merely similar share nothing.
"""

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.projections import random_projection
from fedsense.spec.seeds import generator
from fedsense.training.blending import blend
from fedsense.training.problem import Problem

SIZE = 128
# Examples are joined until they hold so many values, or strangers would have many in common.
_FEWEST_VALUES = 64
# Radians between one example and the next. With far fewer, sensors side by side look like copies.
_FREQUENCY = 100
_MOST_EXAMPLES = 50_000


def data_sketch_of(problem: Problem, examples: Examples) -> NDArray[np.float32]:
    values = int(np.prod(problem.schema.shape))
    joined = min(-(-_FEWEST_VALUES // values), len(examples))
    projection = random_projection(values, joined * SIZE, "data sketch").astype(np.float32)
    passes = problem.kind.dataset(examples.take(slice(_MOST_EXAMPLES // joined + joined))).passes()
    mixed = np.concatenate([batch.flatten(1).numpy() @ projection for batch in passes])
    count, parts = len(mixed) - joined + 1, np.split(mixed, joined, axis=1)
    points = np.asarray(sum(part[at : at + count] for at, part in enumerate(parts)))
    gaps = np.sqrt(np.square(np.diff(points, axis=0)).mean(axis=1))
    if not gaps.any():
        return np.zeros(SIZE, np.float32)
    # A power of two, which cutting a file short seldom changes.
    phases = points * np.float32(_FREQUENCY / 2 ** np.round(np.log2(np.median(gaps[gaps > 0]))))
    # Examples that repeat, as zeros at night do, count once.
    cells = np.round(phases[:, :8]).astype(np.int64).view(np.uint64)
    keys = generator("data sketch").integers(2**64, size=8, dtype=np.uint64)
    units, distinct = np.unique(cells @ keys, return_index=True)
    weights = blend(units, np.ones(len(units))).astype(np.float32)
    return np.asarray(weights @ np.sin(phases[distinct]) / np.sqrt(len(units)), np.float32)
