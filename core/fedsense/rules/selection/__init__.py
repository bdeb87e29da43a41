"""Selectors: who, of those online, is asked for an update."""

from collections.abc import Mapping
from typing import Protocol

from fedsense.rules.reputation import Standing
from fedsense.spec.family import Family


class Selector(Protocol):
    @property
    def places(self) -> int:
        """The most that it selects."""
        ...

    def select(
        self, standings: Mapping[str, Standing], lots: Mapping[str, bytes], fewest: int
    ) -> list[str]:
        """`lots` is this round's draw, for chance. With fewer than `fewest` it would be void."""
        ...


SELECTORS = Family[Selector](
    "selection", {"reputation": "fedsense.rules.selection.by_reputation:ByReputation"}
)
