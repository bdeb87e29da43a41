"""Finding a population within a group, in integers alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Those whom the model fits worst get to found a group. Some may be alone in being odd.
_FOUNDERS = 8
_PASSES = 4


def leavers(cosines: NDArray[np.int64], misfits: Sequence[int], fewest: int, gap: int) -> list[int]:
    """Looks for members whose updates are more alike, by `gap`, than anyone else's is like them.

    The smaller side leaves, so that a minority never takes over a model. Each has `fewest` or more.
    """
    if len(misfits) < 2 * fewest:
        return []
    for founder in sorted(range(len(misfits)), key=lambda at: -misfits[at])[:_FOUNDERS]:
        nearest = np.argsort(-cosines[founder], kind="stable")
        kin = sorted(nearest[:fewest].tolist())
        for _ in range(_PASSES):
            before, (kin, found) = kin, _widest_gap(cosines, kin, fewest)
            if kin == before:
                if found >= gap:
                    rest = sorted(set(range(len(misfits))) - set(kin))
                    return min(kin, rest, key=len)
                break
    return []


def _widest_gap(cosines: NDArray[np.int64], kin: list[int], fewest: int) -> tuple[list[int], int]:
    """Ranks all by their mean cosine with the others of `kin`, and cuts at the largest drop."""
    among = np.isin(np.arange(len(cosines)), kin)
    kinship = (cosines[:, kin].sum(axis=1) - cosines.diagonal() * among) // (len(kin) - among)
    order = np.argsort(-kinship, kind="stable")
    drops = -np.diff(kinship[order])[fewest - 1 : len(order) - fewest]
    return sorted(order[: fewest + int(drops.argmax())].tolist()), int(drops.max())
