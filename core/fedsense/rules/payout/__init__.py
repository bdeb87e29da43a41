"""Payout rules: what each accepted update was worth, and what it is paid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from fedsense.rules.checks import MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.participation import Participation
from fedsense.spec.family import Family
from fedsense.spec.settings import TaskSettings


@dataclass(frozen=True)
class RoundTerms:
    """What is known of a round's pay when it opens."""

    settings: TaskSettings
    number: int
    # The part of the reward that is sure to be the rule's, after allowances and bonuses.
    budget: int
    # The most updates that the round can take.
    places: int
    public_state: Mapping[str, MethodState]


@dataclass(frozen=True)
class PayoutContext:
    """Those whose updates a round accepted."""

    terms: RoundTerms
    # What allowances and bonuses left of the reward: at least the budget in the terms.
    funds: int
    payees: Sequence[str]
    worth: Sequence[int]
    participation: Participation


class Payout(Protocol):
    """`PayoutRule` has a default for all of this but `assured` and `pay`."""

    @property
    def asks(self) -> frozenset[str]:
        """The fields of a participant's declaration that it uses."""
        ...

    def describe(self, settings: TaskSettings, budget: int) -> list[str]:
        """The sentences on its pay that a person reads before joining."""
        ...

    def menu(self, settings: TaskSettings, budget: int) -> list[str]:
        """If it asks for an `item`, each choice in words."""
        ...

    def places(self, settings: TaskSettings, budget: int) -> int:
        """The most updates that it can pay in a round."""
        ...

    def assured(self, terms: RoundTerms) -> list[int]:
        """The least that an accepted update will earn: one amount, or one for each menu item."""
        ...

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        """The worth of each accepted update, once shrunk by its scale. May use floats.

        A topology that gathers no updates does not call it, and gives each a worth of 0.
        """
        ...

    def pay(self, context: PayoutContext, public_state: dict[str, MethodState]) -> list[int]:
        """Amounts that add up to at most the funds, in integers alone. May change its state."""
        ...

    def most_allowances(self, reward: int) -> int:
        """What `allowances` may take of a round's reward."""
        ...

    def allowances(
        self, reward: int, payees: Sequence[str], participation: Participation
    ) -> list[int]:
        """Pay for energy."""
        ...


PAYOUTS = Family[Payout](
    "payout",
    {
        "marginal": "fedsense.rules.payout.marginal:Marginal",
        "shapley": "fedsense.rules.payout.shapley:Shapley",
        "equal": "fedsense.rules.payout.equal:Equal",
        "menu": "fedsense.rules.payout.menu:Menu",
        "fli": "fedsense.rules.payout.fli:FLI",
        "learned": "fedsense.rules.payout.learned:Learned",
    },
)
