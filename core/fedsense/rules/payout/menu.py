"""A contract-theory menu, after Kang et al.: the sooner you promise to deliver, the more you earn.

Working at speed f costs a type of participant `cost * f²`, as a processor's energy does. Nobody
is asked their type. The rewards are such that each does best by the item that is meant for it.

The first item takes the whole deadline and just covers its type's cost. Each next reward adds
cost(n) * (f(n)² - f(n-1)²), where f is the item's speed.
"""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from fedsense.limits import LIMITS
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Timing
from fedsense.rules.payout import PayoutContext, RoundTerms
from fedsense.rules.payout.rule import PayoutRule, Tokens, units
from fedsense.spec.needs import Need, Needs
from fedsense.spec.settings import Crowd, TaskSettings
from fedsense.wire.amounts import format_amount
from fedsense.wire.declarations import MOST_ITEMS

# Speeds are in tenths of the one that takes the whole deadline.
SLOWEST, FASTEST = 10, 160

_USUAL_COSTS = (9, 3, 1)
_USUAL_PLACES = 20

Cost = Annotated[float, Field(ge=0.0001, le=10_000)]
Share = Annotated[int, Field(ge=1, le=1000)]


class Item(NamedTuple):
    speed: int
    within_ms: int
    reward: int
    # Of the type that it is meant for, which spends `unit_cost * speed²` token units on a round.
    unit_cost: int


class Menu(PayoutRule):
    title: ClassVar[str] = "A menu of speeds and rewards"
    summary: ClassVar[str] = (
        "Each chooses how soon to deliver, for a fixed reward. The budget limits their number."
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL, Need.TIMINGS, Need.WHOLE_UPDATES})

    seats: Crowd | None = Field(
        None,
        title="Updates to budget for",
        description="Blank is 20, or the participants needed to start if they are more.",
    )
    costs: Annotated[tuple[Cost, ...], Field(min_length=1, max_length=MOST_ITEMS)] | None = Field(
        None,
        title="What a round costs each type of device",
        description="In tokens, at the slowest, dearest first: [0.9, 0.3]. Blank fits the budget.",
    )
    # Untitled, which keeps them off the dashboard's form.
    energy_cap: Tokens = 0.0
    energy_price: Tokens = 0.0
    # How common each type is. By default, equally.
    shares: tuple[Share, ...] | None = None
    # What an instant update is worth beyond one at the deadline, as a multiple of the highest cost.
    haste: int = Field(5, ge=0, le=1000)

    @model_validator(mode="after")
    def _types_are_in_order(self) -> Self:
        if self.energy_cap:
            raise ValueError("a menu's rewards pay for energy already, so it takes no energy_cap")
        if any(dearer <= cheaper for dearer, cheaper in pairwise(self.costs or ())):
            raise ValueError("costs must fall from each type to the next")
        if self.shares is not None and len(self.shares) != len(self.costs or _USUAL_COSTS):
            raise ValueError("shares needs a number for each of the costs")
        return self

    @property
    def asks(self) -> frozenset[str]:
        return frozenset({"item"})

    def describe(self, settings: TaskSettings, budget: int) -> list[str]:
        return [f"You choose from a menu. {'. '.join(self.menu(settings, budget))}."]

    def menu(self, settings: TaskSettings, budget: int) -> list[str]:
        return [
            f"Item {number}: {format_amount(item.reward)} tokens for an update within "
            f"{item.within_ms / 1000:,.10g} seconds"
            for number, item in enumerate(self.items(settings, budget), 1)
        ]

    def items(self, settings: TaskSettings, budget: int) -> list[Item]:
        costs = [units(cost) // SLOWEST**2 for cost in self.costs or ()] or list(_USUAL_COSTS)
        speeds = self._speeds(costs)
        # Each type is left as well off as it would be with the item before. The first breaks even.
        rewards = [costs[0] * speeds[0] ** 2]
        for cost, (slower, speed) in zip(costs[1:], pairwise(speeds), strict=True):
            rewards.append(rewards[-1] + cost * (speed**2 - slower**2))
        scale = 1 if self.costs else max(budget // self._budgeted(settings) // rewards[-1], 1)
        deadline_ms = round(settings.deadline * 1000)
        return [
            Item(speed, deadline_ms * SLOWEST // speed, reward * scale, cost * scale)
            for speed, reward, cost in zip(speeds, rewards, costs, strict=True)
        ]

    def places(self, settings: TaskSettings, budget: int) -> int:
        """So many that the budget holds even if all take the best item."""
        affordable = budget // self.items(settings, budget)[-1].reward
        unlimited = self.costs and not self.seats
        return min(affordable, LIMITS.participants if unlimited else self._budgeted(settings))

    def assured(self, terms: RoundTerms) -> list[int]:
        return [item.reward for item in self.items(terms.settings, terms.budget)]

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        """Whoever is later than it promised is paid the first item, which the deadline bounds."""
        terms, participation = context.terms, context.participation
        items, amounts = self.items(terms.settings, terms.budget), []
        for who in context.payees:
            chosen = items[min(participation.declared(who).item or 1, len(items)) - 1]
            kept = participation.timings.get(who, Timing()).total_ms <= chosen.within_ms
            amounts.append((chosen if kept else items[0]).reward)
        return amounts

    def _budgeted(self, settings: TaskSettings) -> int:
        return self.seats or max(settings.min_participants, settings.min_updates, _USUAL_PLACES)

    def _speeds(self, costs: list[int]) -> list[int]:
        """Those that leave the operator best off: the time saved, less the rewards.

        A type's speed costs the operator more than it costs the type, since each cheaper type must
        be paid not to pose as it. Neighbours whose speeds would fall are pooled.
        """
        shares = self.shares or (1,) * len(costs)
        pools: list[tuple[int, int, int]] = []
        for at in range(1, len(costs)):
            rent = (costs[at] - costs[min(at + 1, len(costs) - 1)]) * sum(shares[at + 1 :])
            types, share, burden = 1, shares[at], shares[at] * costs[at] + rent
            while pools and pools[-1][1] * burden > share * pools[-1][2]:
                before = pools.pop()
                types, share, burden = types + before[0], share + before[1], burden + before[2]
            pools.append((types, share, burden))
        speeds, worth = [SLOWEST], self.haste * costs[0] * SLOWEST**2
        for types, share, burden in pools:
            # Where `share * worth * (1 - SLOWEST / f) - burden * f²` stops rising.
            cube = share * worth * SLOWEST // (2 * burden)
            root = bisect_right(range(FASTEST + 1), cube, key=lambda speed: speed**3) - 1
            speeds += [max(root, SLOWEST)] * types
        return speeds
