"""FLI (Yu et al.): a budget shared by contribution, by what each is owed, and by how long for.

Pay is in proportion to contribution + cost + regret + waiting + delay, where delay is the cost
while there is regret and otherwise 0. Then regret = max(regret + cost - pay, 0) and waiting =
max(waiting + delay - pay, 0).
"""

from typing import ClassVar

from pydantic import Field

from fedsense.rules.checks import MethodState
from fedsense.rules.integers import apportion
from fedsense.rules.payout import PayoutContext, RoundTerms
from fedsense.rules.payout.bonus import merits
from fedsense.rules.payout.marginal import Marginal
from fedsense.rules.payout.rule import Tokens, units
from fedsense.spec.needs import Need, Needs

# Its public state: costs that pay has not yet met, and a queue that grows while there are any.
REGRET, WAITING = "regret", "waiting"


class FLI(Marginal):
    title: ClassVar[str] = "Make up for costs over time (FLI)"
    summary: ClassVar[str] = (
        "Pays more to those whose costs are unmet. Declared costs count only if you set a cap."
    )
    pay_notices: ClassVar[tuple[str, ...]] = (
        "Pay leans towards those whose costs it has not yet met.",
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL})

    cost_cap: Tokens | None = Field(
        None,
        title="Most that a round may cost one participant",
        description="In tokens. Anyone may claim this much, and be paid for it. Blank takes no "
        "claims, and counts an equal share as everyone's cost.",
    )
    # The rest is split evenly, so that a round assures everyone of something.
    bonus_percent: int = Field(90, ge=0, le=100)
    # The paper's ω: the weight of contribution beside that of costs.
    merit_percent: int = Field(50, ge=1, le=1000)

    @property
    def asks(self) -> frozenset[str]:
        return super().asks if self.cost_cap is None else super().asks | {"cost"}

    def cost(self, terms: RoundTerms, declared: int | None) -> int:
        """Declared costs cannot be checked, so they count only if the operator sets a cap."""
        if self.cost_cap is None:
            return terms.budget // terms.places
        cap = units(self.cost_cap)
        return cap // 2 if declared is None else min(declared, cap)

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        """Only an accepted update can be paid, so what an absentee is owed waits for its return."""
        regret, waiting = public_state.setdefault(REGRET, {}), public_state.setdefault(WAITING, {})
        payees = context.payees
        costs = [
            self.cost(context.terms, context.participation.declared(who).cost) for who in payees
        ]
        delays = [cost * bool(regret.get(who)) for who, cost in zip(payees, costs, strict=True)]
        weighed = context.funds * self.merit_percent // 100
        contributions = apportion(weighed, merits(context.worth, self.spreads))
        claims = [
            1 + contribution + cost + regret.get(who, 0) + waiting.get(who, 0) + delay
            for who, contribution, cost, delay in zip(
                payees, contributions, costs, delays, strict=True
            )
        ]
        pool = context.funds * self.bonus_percent // 100
        base = (context.funds - pool) // len(payees)
        amounts = [base + share for share in apportion(pool, claims)]
        for who, cost, delay, paid in zip(payees, costs, delays, amounts, strict=True):
            regret[who] = max(regret.get(who, 0) + cost - paid, 0)
            waiting[who] = max(waiting.get(who, 0) + delay - paid, 0)
        return amounts
