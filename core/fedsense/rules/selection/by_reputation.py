"""Everyone in good standing. Where places are short, most go by reputation and the rest by lot."""

from collections.abc import Mapping

from pydantic import Field

from fedsense.limits import LIMITS
from fedsense.rules.integers import ONE
from fedsense.rules.reputation import NEUTRAL, Standing
from fedsense.spec.settings import Crowd
from fedsense.wire.records import Record


class ByReputation(Record):
    places: Crowd = LIMITS.participants
    threshold_percent: int = Field(20, ge=0, le=50)
    # Higher scores rank no higher, or the first to be selected would keep their places for good.
    trusted_percent: int = Field(80, ge=50, le=100)
    # The newcomers' way in. Others who missed a place draw too, or a fresh key would pay.
    drawn_percent: int = Field(20, ge=0, le=100)

    def select(
        self, standings: Mapping[str, Standing], lots: Mapping[str, bytes], fewest: int
    ) -> list[str]:
        by_conduct = sorted(standings, key=lambda who: (-standings[who].conduct, lots[who]))
        threshold = ONE * self.threshold_percent // 100
        passing = sum(held.conduct >= threshold for held in standings.values())
        # Evidence fades only as rounds count, so a task that shut out too many would never recover.
        eligible = by_conduct[: max(passing, fewest)]
        ranked = sorted(eligible, key=lambda who: (self._rank(standings[who]), lots[who]))
        earned = self.places * (100 - self.drawn_percent) // 100
        drawn = sorted(ranked[earned:], key=lambda who: lots[who])
        return (ranked[:earned] + drawn)[: self.places]

    def _rank(self, standing: Standing) -> tuple[bool, int]:
        """Hearsay orders only strangers, and takes none of them below a fresh key."""
        score = max(standing.fused.score, NEUTRAL) if standing.newcomer else standing.direct.score
        return standing.newcomer, -min(score, ONE * self.trusted_percent // 100)
