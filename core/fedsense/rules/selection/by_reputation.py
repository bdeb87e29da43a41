"""Everyone in good standing. If places are short, most go by reputation and the rest by a draw."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import Field

from fedsense.limits import LIMITS
from fedsense.rules.checks import MethodState
from fedsense.rules.integers import ONE
from fedsense.rules.participation import Participation
from fedsense.rules.reputation import NEUTRAL, Standing
from fedsense.rules.selection import COUNTED, Location, SelectionContext
from fedsense.spec.needs import Needs
from fedsense.spec.settings import Crowd, TaskSettings
from fedsense.wire.records import Record


class ByReputation(Record):
    title: ClassVar[str] = "By reputation"
    summary: ClassVar[str] = "Asks everyone in good standing, and waits for the slowest."
    needs: ClassVar[Needs] = frozenset()
    asks: ClassVar[frozenset[str]] = frozenset()
    pay_notices: ClassVar[tuple[str, ...]] = ()

    places: Crowd = Field(LIMITS.participants, title="Most updates in a round")
    threshold_percent: int = Field(20, ge=0, le=50)
    # Scores above this rank equally, or the first to be selected would keep their places for good.
    trusted_percent: int = Field(80, ge=50, le=100)
    # Places drawn at random, so that newcomers get in. Everyone left over is in the draw, or it
    # would pay to come back under a new key.
    drawn_percent: int = Field(20, ge=0, le=100)
    # Asked in case others drop out. The round closes once its places are full.
    spare_percent: int = Field(0, ge=0, le=200)

    @property
    def has_spares(self) -> bool:
        return bool(self.spare_percent)

    def select(self, context: SelectionContext) -> list[str]:
        return self.fill(context, self.ranked(context), self.wanted(context))

    def ranked(self, context: SelectionContext) -> list[str]:
        """Those in good standing, best first."""
        standings, random_keys = context.standings, context.random_keys
        by_conduct = sorted(standings, key=lambda who: (-standings[who].conduct, random_keys[who]))
        threshold = ONE * self.threshold_percent // 100
        passing = sum(held.conduct >= threshold for held in standings.values())
        # Evidence fades only as rounds count, so a task that shut out too many would never recover.
        eligible = by_conduct[: max(passing, context.settings.min_updates)]
        return sorted(eligible, key=lambda who: (self._rank(standings[who]), random_keys[who]))

    def fill(self, context: SelectionContext, ranked: Sequence[str], wanted: int) -> list[str]:
        earned = 0 if context.after_void else wanted * (100 - self.drawn_percent) // 100
        drawn = sorted(ranked[earned:], key=lambda who: context.random_keys[who])
        return [*ranked[:earned], *drawn][:wanted]

    def wanted(self, context: SelectionContext) -> int:
        spares = -(-context.places * self.spare_percent // 100)
        return min(context.places + spares, LIMITS.participants)

    def disclosures(self) -> list[str]:
        return []

    def cell_of(self, place: str) -> int:
        raise ValueError("this task takes no locations")

    def mark(self, context: SelectionContext, locations: Mapping[str, Location]) -> dict[str, int]:
        return {}

    def remember(
        self,
        settings: TaskSettings,
        places: int,
        selected: Sequence[str],
        participation: Participation,
        public_state: dict[str, MethodState],
    ) -> None:
        public_state[COUNTED] = {"round": participation.number}

    def most_bonuses(self, reward: int) -> int:
        return 0

    def bonuses(
        self, reward: int, payees: Sequence[str], participation: Participation
    ) -> list[int]:
        return [0] * len(payees)

    def _rank(self, standing: Standing) -> tuple[bool, int]:
        """Other operators' evidence ranks only newcomers, and never below an unknown key."""
        score = max(standing.fused.score, NEUTRAL) if standing.newcomer else standing.direct.score
        return standing.newcomer, -min(score, ONE * self.trusted_percent // 100)
