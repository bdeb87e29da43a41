"""What a process has learnt of the node at a URL, so that no reader has to learn it again."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from time import monotonic

# How long a node behind a load balancer may take to get a block that another already has.
LAG_SECONDS = 20
# Fewer than the 64 or more whose state a pruning node keeps.
MOST_BLOCKS_BEHIND = 48
# A refusal may have had a passing cause, such as the size of one answer.
_FORGET_SECONDS = 600


class Limit:
    """The most of something that a node takes at once, found by bisection."""

    def __init__(self) -> None:
        self._taken, self._refused, self._refused_at = 0, 0, -math.inf

    def allows(self, wanted: int) -> int:
        if monotonic() > self._refused_at + _FORGET_SECONDS:
            return wanted
        return min(wanted, max((self._taken + self._refused) // 2, 1))

    def taken(self, amount: int) -> None:
        self._taken = max(self._taken, amount)

    def refused(self, amount: int) -> None:
        if amount <= self._taken:
            self._taken = 0
        self._refused, self._refused_at = amount, monotonic()


@dataclass
class Node:
    batch: Limit = field(default_factory=Limit)
    log_range: Limit = field(default_factory=Limit)
    # One node that mines at once, at gas prices that never change. None until it has been asked.
    is_development: bool | None = None
    _block: int = 0
    _block_seen_at: float = -math.inf

    def saw_block(self, number: int) -> None:
        if number > self.fresh_block():
            self._block, self._block_seen_at = number, monotonic()

    def fresh_block(self) -> int:
        """A block that exists, but that the next request's server may lack. Otherwise 0."""
        return self._block if monotonic() < self._block_seen_at + LAG_SECONDS else 0


@lru_cache(64)
def node_at(url: str) -> Node:
    return Node()
