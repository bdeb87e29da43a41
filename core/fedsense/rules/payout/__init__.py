"""Payout rules: what each accepted update was worth, and what it is paid."""

from collections.abc import Sequence
from typing import Protocol

from fedsense.rules.scene import Scene
from fedsense.spec.family import Family


class Payout(Protocol):
    def appraise(self, scene: Scene, scales: Sequence[float]) -> list[float]:
        """The worth of each accepted update, once shrunk by its scale. May use floats."""
        ...

    def pay(self, reward: int, worth: Sequence[int]) -> list[int]:
        """Amounts that add up to at most the reward, in integers alone."""
        ...


PAYOUTS = Family[Payout](
    "payout",
    {
        "marginal": "fedsense.rules.payout.marginal:Marginal",
        "shapley": "fedsense.rules.payout.shapley:Shapley",
        "equal": "fedsense.rules.payout.equal:Equal",
    },
)
