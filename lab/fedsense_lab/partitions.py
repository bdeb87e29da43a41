"""Ways to share one pool of examples among participants. Each gives everyone's indices."""

from collections.abc import Callable

import numpy as np

from fedsense.data.examples import Examples, Indices
from fedsense.errors import BadInputError
from fedsense_lab.fleet_settings import FleetSettings

Partition = Callable[[Examples, FleetSettings, np.random.Generator], list[Indices]]

_DEFAULT_SIZE = 10


def _random(pool: Examples, fleet: FleetSettings, rng: np.random.Generator) -> list[Indices]:
    return np.array_split(rng.permutation(len(pool)), fleet.size or _DEFAULT_SIZE)


def _rows(pool: Examples, fleet: FleetSettings, rng: np.random.Generator) -> list[Indices]:
    return np.array_split(np.arange(len(pool)), fleet.size or _DEFAULT_SIZE)


def _turns(pool: Examples, fleet: FleetSettings, rng: np.random.Generator) -> list[Indices]:
    """Examples are assigned round-robin."""
    size = fleet.size or _DEFAULT_SIZE
    return [np.arange(first, len(pool), size) for first in range(size)]


def seasons_of(examples: Examples) -> Indices:
    """0 is December to February, and so on."""
    if examples.times is None:
        raise BadInputError('fleet.partition = "season" needs data.time')
    return (examples.times.astype("datetime64[M]").astype(np.int64) + 1) % 12 // 3


def _season(pool: Examples, fleet: FleetSettings, rng: np.random.Generator) -> list[Indices]:
    """Each participant has a run of examples from one season."""
    seasons = seasons_of(pool)
    present = np.unique(seasons)
    size = fleet.size or len(present)
    if size < len(present):
        raise BadInputError(f"fleet.size must be at least the data's {len(present)} seasons")
    owners = np.array_split(np.arange(size), len(present))
    return [
        share
        for season, group in zip(present, owners, strict=True)
        for share in np.array_split(np.flatnonzero(seasons == season), len(group))
    ]


def _dirichlet(pool: Examples, fleet: FleetSettings, rng: np.random.Generator) -> list[Indices]:
    """Each participant has its own mix of labels, more lopsided for a smaller `alpha`."""
    if pool.targets.ndim != 1:
        raise BadInputError('fleet.partition = "dirichlet" needs a task with labels')
    size = fleet.size or _DEFAULT_SIZE
    rows = min(fleet.rows or len(pool), len(pool) // size)
    labels = np.unique(pool.targets)
    left = [rng.permutation(np.flatnonzero(pool.targets == label)) for label in labels]
    shares = []
    for _ in range(size):
        mix = rng.dirichlet(np.full(len(labels), fleet.alpha)) + 1e-12
        stock = np.array([len(indices) for indices in left])
        counts = np.zeros_like(stock)
        # When a label runs out, the rest are drawn from those that have not.
        while missing := rows - counts.sum():
            odds = mix * (counts < stock)
            counts = np.minimum(counts + rng.multinomial(missing, odds / odds.sum()), stock)
        shares.append(np.concatenate([of[:count] for of, count in zip(left, counts, strict=True)]))
        left = [of[count:] for of, count in zip(left, counts, strict=True)]
    return shares


PARTITIONS: dict[str, Partition] = {
    "random": _random,
    "rows": _rows,
    "turns": _turns,
    "season": _season,
    "dirichlet": _dirichlet,
}
