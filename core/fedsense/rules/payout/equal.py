"""The same pay for every accepted update."""

from typing import ClassVar

from fedsense.rules.checks import MethodState
from fedsense.rules.payout import PayoutContext, RoundTerms
from fedsense.rules.payout.rule import PayoutRule


class Equal(PayoutRule):
    title: ClassVar[str] = "Equal shares"
    summary: ClassVar[str] = (
        "Fairest where all sensors are about as good. Better data earns no more."
    )

    def assured(self, terms: RoundTerms) -> list[int]:
        return [terms.budget // terms.places]

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        return [context.funds // len(context.payees)] * len(context.payees)
