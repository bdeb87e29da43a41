"""Coalitions by merge and split, and the links along which their members exchange models.

Every split is tried. So is every merge while there are at most 12 coalitions, and past that each
one's merges with its 7 nearest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, combinations

import numpy as np

from fedsense.topologies.coalitions.grid import Grid, Profile

# Members' names, in order.
Coalition = tuple[str, ...]

# Up to so many coalitions, every merge is tried. Past it, those of each with its nearest.
_FEW, _NEAREST = 12, 7


class Formation:
    """Money can change hands, so a move that lowers the total cost can leave nobody worse off."""

    def __init__(self, grid: Grid, profiles: Mapping[str, Profile], largest: int) -> None:
        self._profiles, self._largest = profiles, largest
        self.cost = cache(lambda members: grid.expected_cost([profiles[who] for who in members]))
        self.cheapest = cache(self._cheapest)

    def stable(self) -> list[Coalition]:
        """From everyone alone, until no move is left. Each lowers a whole number, so it ends."""
        coalitions: list[Coalition] = [(who,) for who in sorted(self._profiles)]
        while True:
            moved = self._merged(coalitions, most=2)
            if moved == coalitions:
                moved = sorted(chain.from_iterable(map(self.cheapest, coalitions)))
            if moved == coalitions:
                moved = self._merged(coalitions, most=self._largest)
            if moved == coalitions:
                return coalitions
            coalitions = moved

    def total(self, coalitions: Iterable[Coalition]) -> int:
        return sum(map(self.cost, coalitions))

    def _cheapest(self, members: Coalition) -> tuple[Coalition, ...]:
        """The best of all ways to divide them, in time 3^n. A tie goes to the larger part."""
        if not members:
            return ()
        first, *rest = members
        ways = (
            ((first, *partners), *self.cheapest(tuple(it for it in rest if it not in partners)))
            for count in reversed(range(min(len(members), self._largest)))
            for partners in combinations(rest, count)
        )
        return min(ways, key=self.total)

    def _merged(self, coalitions: list[Coalition], most: int) -> list[Coalition]:
        """After the merges of up to `most` that gain most and have no coalition in common."""
        losses = {
            parts: self.cost(_union(parts)) - self.total(parts)
            for parts in set(self._merges(coalitions, most))
        }
        left, merged = set(coalitions), []
        for loss, parts in sorted((loss, parts) for parts, loss in losses.items()):
            if loss < 0 and left.issuperset(parts):
                left.difference_update(parts)
                merged.append(_union(parts))
        return sorted([*left, *merged])

    def _merges(self, coalitions: list[Coalition], most: int) -> Iterator[tuple[Coalition, ...]]:
        centres = np.array([_places(self._profiles, it).sum(0) // len(it) for it in coalitions])
        reach = _FEW if len(coalitions) <= _FEW else _NEAREST
        for at, own in enumerate(coalitions):
            order = np.square(centres - centres[at]).sum(axis=1).argsort(kind="stable")
            near = [coalitions[other] for other in order[: reach + 1] if other != at]
            for count in range(1, most):
                for others in combinations(near, count):
                    if len(own) + sum(map(len, others)) <= self._largest:
                        yield tuple(sorted((own, *others)))


def ring(profiles: Mapping[str, Profile], members: Coalition) -> list[str]:
    """The members in the order of a walk that always goes on to the nearest."""
    walk, left = [members[0]], list(members[1:])
    while left:
        steps = _places(profiles, left) - _places(profiles, walk[-1:])
        walk.append(left.pop(int(np.square(steps).sum(axis=1).argmin())))
    return walk


def neighbours(rings: Iterable[Sequence[str]], reach: int) -> dict[str, list[str]]:
    """Each is linked to `reach` on either side.

    All in a ring then have equally many links, so a plain mean is the Metropolis mix, and the
    ring holds together when any one is lost.
    """
    return {
        who: sorted({walk[(at + by) % len(walk)] for by in range(-reach, reach + 1)} - {who})
        for walk in rings
        for at, who in enumerate(walk)
    }


def _union(parts: Iterable[Coalition]) -> Coalition:
    return tuple(sorted(chain.from_iterable(parts)))


def _places(profiles: Mapping[str, Profile], members: Iterable[str]) -> np.ndarray:
    return np.array([(profiles[who].east, profiles[who].north) for who in members])
