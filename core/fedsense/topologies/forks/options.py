"""The options of the forks topology."""

from pydantic import Field

from fedsense.wire.records import Record


class ForkOptions(Record):
    most_groups: int = Field(4, ge=2, le=16, title="Most groups")
    min_members: int = Field(
        3, ge=2, title="Fewest members of a group", description="They are each other's filter."
    )
    merge_percent: int = Field(25, ge=0, le=90, title="Share of the rounds that merge, in percent")
    # By how much a new group's updates must be more alike than any other's is to them, in cosine.
    gap_percent: int = Field(20, ge=1, le=200)
    # The strength of the merge's penalty for forgetting.
    consolidation: float = Field(1.0, ge=0, le=10**6)

    def merged_after(self, counted: int, rounds: int, groups: int) -> int:
        """Groups join the main model one a round, or faster if the rounds would run out."""
        merging = rounds * self.merge_percent // 100
        step = counted + 1 - (rounds - merging)
        if step < 1 or not merging:
            return 0
        return min(1 + max(step, -(-step * (groups - 1) // merging)), groups)
