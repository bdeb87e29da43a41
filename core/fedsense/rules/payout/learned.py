"""A price posted for each round by a learned policy, and paid in proportion to assessed quality.

The policy is a table in the task's spec, so an audit looks prices up and runs no network.
`fedsense bench pricing` learns one for a task.

Quality is measured by trying the update alone on the reference data, at the round's median length.
The median update gets 0.75, and two spreads either way give 0.5 and 1. Each round in a row that
pays nobody adds 30 points to the price.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from fedsense.rules.checks import MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.payout import PayoutContext, RoundTerms
from fedsense.rules.payout.bonus import SubsetLosses, merits
from fedsense.rules.payout.rule import PayoutRule
from fedsense.spec.needs import Need, Needs

# Its public state: the `rounds` that were paid, the `last` of them, and the `quality` they bought.
BOUGHT = "bought"
LEAST_QUALITY = ONE // 2
# What each round in a row that pays nobody adds to the price, in percent.
RAISE = 30

_SPREADS = 2
# Four rows of the table that `fedsense bench pricing` learned for MNIST among 30 owners.
_USUAL_POLICY = (
    (30, 30, 30, 30, 30, 30, 30, 30, 30, 30),
    (30, 30, 30, 30, 30, 30, 30, 30, 30, 30),
    (30, 30, 30, 30, 30, 40, 40, 40, 40, 40),
    (30, 30, 30, 30, 30, 30, 30, 30, 40, 40),
)

Price = Annotated[int, Field(ge=1, le=100)]
Row = Annotated[tuple[Price, ...], Field(min_length=1, max_length=100)]


def qualities(worth: Sequence[int]) -> list[int]:
    """From a half to one, and three quarters at the round's median."""
    return [LEAST_QUALITY + merit // 4 for merit in merits(worth, _SPREADS)]


class Learned(PayoutRule):
    title: ClassVar[str] = "Learned prices"
    summary: ClassVar[str] = (
        "Posts a price for each round, to spend less. Those whose least reward is higher sit out."
    )
    pay_notices: ClassVar[tuple[str, ...]] = (
        "Each round posts a price, usually well below an equal share. You earn half to all of "
        "it, by your update's quality.",
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL})

    # Percents of an equal share. Rows split the task's rounds evenly, and each row's columns split
    # the mean quality bought so far, from none to a full round's.
    policy: Annotated[tuple[Row, ...], Field(min_length=1, max_length=100)] = _USUAL_POLICY

    def posted(self, rounds: int, done: int, quality: int) -> int:
        """The policy's price after `done` of the task's rounds."""
        row = self.policy[min(done * len(self.policy) // rounds, len(self.policy) - 1)]
        return row[min(quality * len(row) // (max(done, 1) * ONE), len(row) - 1)]

    def price(self, terms: RoundTerms) -> int:
        """What an update of the best quality earns."""
        bought = terms.public_state.get(BOUGHT, {})
        done, quality = bought.get("rounds", 0), bought.get("quality", 0)
        unpaid = terms.number - 1 - bought.get("last", 0)
        percent = self.posted(terms.settings.rounds, done, quality) + RAISE * unpaid
        return terms.budget * min(percent, 100) // 100 // terms.places

    def assured(self, terms: RoundTerms) -> list[int]:
        return [self.price(terms) * LEAST_QUALITY // ONE]

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        """What the update does alone on the reference data, which stands for everyone's.

        Training on a skewed share pulls the model towards that share, and so does badly there.
        """
        if context.reference is None:
            return [0.0] * len(scales)
        subsets = SubsetLosses(context, scales)
        before = subsets.loss(subsets.empty(), 0)
        return [float(gain) for (gain,) in before - subsets.losses_alone()]

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        price, assessed = self.price(context.terms), qualities(context.worth)
        bought = public_state.get(BOUGHT, {})
        public_state[BOUGHT] = {
            "last": context.terms.number,
            "rounds": bought.get("rounds", 0) + 1,
            "quality": bought.get("quality", 0) + sum(assessed) // context.terms.places,
        }
        return [price * quality // ONE for quality in assessed]
