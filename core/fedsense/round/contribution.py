"""The unit that a round judges: one person's update, or the sum of a masked group's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fedsense.rules.aggregation import Term
from fedsense.rules.verdicts import Member, Reason
from fedsense.wire.update import Update


@dataclass(frozen=True, eq=False)
class Contribution:
    members: Sequence[Member]
    # Or the reason why there is none that can be used.
    update: Update | Reason

    @property
    def name(self) -> str:
        return self.members[0].address

    def terms(self, weights: Mapping[str, int]) -> list[Term]:
        """What it adds to the round's sum, once accepted with these weights."""
        assert isinstance(self.update, Update)
        return [Term(self.update, weights)]
