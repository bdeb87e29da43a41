"""The same pay for every accepted update."""

from typing import ClassVar

from fedsense.rules.checks import Tally
from fedsense.rules.payout import Payroll, Prospect
from fedsense.rules.payout.rule import PayoutRule


class Equal(PayoutRule):
    title: ClassVar[str] = "Equal shares"
    summary: ClassVar[str] = (
        "Fairest where all sensors are about as good. Better data earns no more."
    )

    def assured(self, prospect: Prospect) -> list[int]:
        return [prospect.budget // prospect.seats]

    def pay(self, payroll: Payroll, tallies: dict[str, Tally]) -> list[int]:
        return [payroll.funds // len(payroll.payees)] * len(payroll.payees)
