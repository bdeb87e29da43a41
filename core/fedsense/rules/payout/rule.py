"""What all payout rules have in common, which is mostly the allowance for energy."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from fedsense.limits import LIMITS
from fedsense.rules.context import RoundContext
from fedsense.rules.participation import Participation, Timing
from fedsense.spec.needs import Needs
from fedsense.spec.settings import TaskSettings
from fedsense.wire.amounts import TOKEN
from fedsense.wire.records import Record

Tokens = Annotated[float, Field(ge=0, le=10_000)]

# A small single-board computer under load, for whoever declares nothing.
USUAL_WATTS = 5
_MOST_ALLOWANCE_PERCENT = 25
_MS_PER_HOUR = 3_600_000


def units(tokens: float) -> int:
    return round(tokens * TOKEN)


class PayoutRule(Record):
    # What a person must know of this rule before joining.
    pay_notices: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[Needs] = frozenset()

    energy_cap: Tokens = Field(
        0.0,
        title="Energy allowance, at most",
        description="Tokens for each accepted update, out of the round's reward. 0 pays none.",
    )
    energy_price: Tokens = Field(10.0, title="Tokens for a watt-hour")

    @property
    def asks(self) -> frozenset[str]:
        return frozenset({"watts"} if self.energy_cap else ())

    def describe(self, settings: TaskSettings, budget: int) -> list[str]:
        energy = f"The pay has an allowance for energy, of up to {self.energy_cap:g} tokens."
        return [*self.pay_notices, *([energy] if self.energy_cap else [])]

    def menu(self, settings: TaskSettings, budget: int) -> list[str]:
        return []

    def places(self, settings: TaskSettings, budget: int) -> int:
        return LIMITS.participants

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        return [0.0] * len(scales)

    def most_allowances(self, reward: int) -> int:
        return reward * _MOST_ALLOWANCE_PERCENT // 100 if self.energy_cap else 0

    def allowances(
        self, reward: int, payees: Sequence[str], participation: Participation
    ) -> list[int]:
        """Declared power times measured time. Either can be inflated, hence the cap."""
        cap = min(units(self.energy_cap), self.most_allowances(reward) // len(payees))
        if not cap:
            return [0] * len(payees)
        return [min(self._energy_bill(who, participation), cap) for who in payees]

    def _energy_bill(self, address: str, participation: Participation) -> int:
        watts = participation.declared(address).watts
        spent = participation.timings.get(address, Timing()).total_ms
        power = USUAL_WATTS if watts is None else watts
        return units(self.energy_price) * power * spent // _MS_PER_HOUR
