"""A bonus only for a difference in worth that the reference's sampling error cannot explain."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.payout import marginal, shapley
from fedsense.rules.payout.bonus import SPREAD_FLOOR, Bonus, ByFold


class SignificantBonus(Bonus):
    # The smallest reference has 20 examples.
    folds: int = Field(8, ge=2, le=20, title="Parts of the reference that worth is measured on")
    standard_errors: float = Field(
        3.0, ge=0, le=100, title="Standard errors within which updates earn the same"
    )

    def beyond_error(self, worth: ByFold) -> list[float]:
        """Each update's lead over the round's median, less its margin of error.

        A soft threshold has no jump, so another processor's rounding moves it only a little.
        """
        leads = worth - np.median(worth, axis=0)
        margin = self.standard_errors * leads.std(axis=1, ddof=1) / np.sqrt(self.folds)
        lead = leads.mean(axis=1)
        excess = lead - np.clip(lead, -margin, margin)
        # Most excesses are 0, so `merits` would find no spread among them and give the slightest
        # the whole bonus. It is given them in units in which the leads' own spread is its floor.
        spread, floor = 1.5 * np.median(np.abs(lead)), SPREAD_FLOOR / ONE
        return [float(each) for each in excess * floor / max(spread, floor)]


class Marginal(SignificantBonus, marginal.Marginal):
    title: ClassVar[str] = marginal.Marginal.title
    summary: ClassVar[str] = "Equal shares, and up to 30% more or less for a clear difference."

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        return self.beyond_error(marginal.leave_one_out_by_fold(context, scales, self.folds))


class Shapley(SignificantBonus, shapley.Shapley):
    title: ClassVar[str] = shapley.Shapley.title
    summary: ClassVar[str] = shapley.Shapley.summary

    def appraise(self, context: RoundContext, scales: Sequence[float]) -> list[float]:
        return self.beyond_error(self.worth_by_fold(context, scales, self.folds))
