"""One from each cell of a region before a second from any, and a bonus for each cell.

Cells are sealed. All that is public is who leads a cell, and not which, or with whom.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from fedsense.rules.integers import ONE
from fedsense.rules.participation import Participation
from fedsense.rules.selection import Location, SelectionContext
from fedsense.rules.selection.by_reputation import ByReputation
from fedsense.rules.selection.cells import FINEST, Region, area, cell_named, is_cell, touches
from fedsense.spec.needs import Need, Needs
from fedsense.spec.seeds import derive
from fedsense.spec.settings import Crowd

LEAD, SURPLUS = 1, -1

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]

# Three rounds missed in a row take a link below this.
_DEPENDABLE_LINK = 7 * ONE // 10


class Coverage(ByReputation):
    title: ClassVar[str] = "Cover a region"
    summary: ClassVar[str] = (
        "Favours thinly covered places, in selection and pay. Locations are self-declared."
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL})
    asks: ClassVar[frozenset[str]] = frozenset({"location"})
    pay_notices: ClassVar[tuple[str, ...]] = (
        "One participant in each cell of the map gets a bonus. Neighbours take turns.",
    )

    region: tuple[Latitude, Longitude, Latitude, Longitude] | None = Field(
        None,
        title="Region",
        description="[south, west, north, east] in degrees. Blank is anywhere.",
    )
    resolution: int = Field(
        6,
        ge=0,
        le=FINEST,
        title="H3 resolution",
        description="A cell is about 5 km² at 7, 36 km² at 6 and 250 km² at 5.",
    )
    per_cell: Crowd | None = Field(None, title="Most selected from one cell")
    bonus_percent: int = Field(20, ge=0, le=30, title="Share of the reward for cells, in percent")
    # Two people who never lead together may be neighbours, and each change of lead tells more.
    term_rounds: int = Field(10, ge=1, le=100_000)

    @model_validator(mode="after")
    def _south_of_north(self) -> Self:
        if self.region and self.region[0] >= self.region[2]:
            raise ValueError(
                "region is [south, west, north, east], so its first is below its third"
            )
        if self.region and (self.region[1] == self.region[3] or self.region[1::2] == (180, -180)):
            raise ValueError("region has no width: its second and fourth are west and east")
        return self

    def disclosures(self) -> list[str]:
        return [
            f"Your cell of about {area(self.resolution):,.0f} km², if you give one, "
            "encrypted for the platform, the operator and named auditors. Anyone can see in which "
            "rounds you lead your cell, which hints at how many share it, and over time at who. "
            "Another member can test a guess at your cell, by giving it as their own."
        ]

    def cell_of(self, place: str) -> int:
        if (cell := cell_named(place, self.resolution)) is None:
            raise ValueError("give a latitude and longitude, such as 57.15, -2.11, or an H3 cell")
        if not self.counts(cell):
            raise ValueError(
                "it is outside the task's region. Check that latitude comes first, or give none"
            )
        return cell

    def counts(self, cell: int) -> bool:
        """Whether it is a cell of the task's size, in its region."""
        if not is_cell(cell, self.resolution):
            return False
        return self.region is None or touches(cell, Region(*self.region))

    def mark(self, context: SelectionContext, locations: Mapping[str, Location]) -> dict[str, int]:
        term = (context.number - 1) // self.term_rounds
        neighbours = defaultdict(list)
        for who in self.ranked(context):
            if who in locations:
                # The order is secret, as a public one would show who is not in a lead's cell.
                key = derive(locations[who].salt.hex(), term)
                neighbours[locations[who].cell].append((_is_flaky(context, who), key, who))
        marks = {}
        for cell, people in neighbours.items():
            if self.counts(cell):
                order = [who for _, _, who in sorted(people)]
                # Someone who keeps missing rounds never leads, even if alone in the cell.
                if not _is_flaky(context, order[0]):
                    marks[order[0]] = LEAD
                marks |= dict.fromkeys(order[self.per_cell or len(order) :], SURPLUS)
        return marks

    def select(self, context: SelectionContext) -> list[str]:
        """Leads, then others, and those past their cell's cap only to reach `min_updates`."""
        if context.after_void:
            return super().select(context)
        ranked, wanted, chosen = self.ranked(context), self.wanted(context), list[str]()
        for mark, most in ((LEAD, wanted), (0, wanted), (SURPLUS, context.settings.min_updates)):
            peers = [who for who in ranked if context.marks.get(who, 0) == mark]
            chosen += self.fill(context, peers, max(min(most, wanted) - len(chosen), 0))
        return chosen

    def most_bonuses(self, reward: int) -> int:
        return reward * self.bonus_percent // 100

    def bonuses(
        self, reward: int, payees: Sequence[str], participation: Participation
    ) -> list[int]:
        """The same for each lead, or the amounts would tell how full each cell is."""
        leads = [participation.marks.get(who) == LEAD for who in payees]
        bonus = min(self.most_bonuses(reward) // max(sum(leads), 1), reward // len(payees) // 2)
        return [bonus * is_lead for is_lead in leads]


def _is_flaky(context: SelectionContext, who: str) -> bool:
    return context.links.get(who, ONE) < _DEPENDABLE_LINK
