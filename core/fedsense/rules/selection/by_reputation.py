"""Everyone in good standing, or the best of them when there are more than places."""

from collections.abc import Mapping

from pydantic import Field

from fedsense.limits import LIMITS
from fedsense.rules.integers import ONE
from fedsense.rules.reputation import Standing
from fedsense.spec.settings import Crowd
from fedsense.wire.records import Record


class ByReputation(Record):
    places: Crowd = LIMITS.participants
    threshold_percent: int = Field(20, ge=0, le=50)
    newcomer_percent: int = Field(20, ge=0, le=100)

    def select(self, standings: Mapping[str, Standing], lots: Mapping[str, bytes]) -> list[str]:
        # Only first-hand evidence excludes, so another operator's lies cannot.
        threshold = ONE * self.threshold_percent // 100
        eligible = sorted(
            (address for address, held in standings.items() if held.direct.score >= threshold),
            key=lambda address: (-standings[address].fused.score, lots[address]),
        )
        kept = -(-self.places * self.newcomer_percent // 100)
        newcomers = [address for address in eligible if standings[address].newcomer][:kept]
        return list(dict.fromkeys(newcomers + eligible))[: self.places]
