"""Under central privacy a round tells nothing of its updates but a noisy sum and a noisy count."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsense.privacy.central import Calibration
from fedsense.privacy.clipping_bound import WITHIN, ClippingBound
from fedsense.privacy.dp_aggregator import DPAggregator
from fedsense.round.contribution import Contribution
from fedsense.round.filter import CheckFilter, Filter
from fedsense.round.state import PublicState
from fedsense.rules.checks import Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason
from fedsense.spec.settings import TaskSettings
from fedsense.wire.update import Section, Update


class CentralFilter:
    """It keeps the wrapped filter's aggregator. Its only check is the one that moves the bound."""

    def __init__(self, inner: Filter, settings: TaskSettings) -> None:
        self._inner, self._settings, self._clipping = inner, settings, ClippingBound(settings)
        self.checks = [self._clipping]

    def malformed(self, contribution: Contribution, fault: Reason) -> Contribution:
        """A fault that depends on what the update holds counts as no change, and nobody is told."""
        update = contribution.update
        if isinstance(update, Reason) or fault not in (Reason.EMPTY, Reason.OUT_OF_RANGE):
            return self._inner.malformed(contribution, fault)
        blank = {name: Section(np.zeros_like(it.values), 0) for name, it in update.sections.items()}
        return replace(contribution, update=Update(blank, update.salt))

    def measure(
        self, context: RoundContext, public_state: PublicState, received: int
    ) -> list[Measurement]:
        """Every update gets the same record."""
        exact = {}
        if self._clipping.adapts:
            # A void round is recorded too, and epsilon has no share for it.
            is_void = received < self._settings.min_updates
            aggregator = self.aggregator(public_state)
            exact[WITHIN] = 0 if is_void else aggregator.count_within(context.updates)
        alike = Measurement(exponents=dict.fromkeys(context.base.sizes, 0), exact=exact)
        return [alike] * len(context.updates)

    def judge(
        self, updates: Sequence[MeasuredUpdate], public_state: dict[str, MethodState]
    ) -> dict[str, Finding]:
        return CheckFilter(self.checks, self.aggregator(public_state)).judge(updates, public_state)

    def aggregator(self, public_state: PublicState) -> DPAggregator:
        bound = self._clipping.bound(public_state.get(ClippingBound.name, {}))
        inner = self._inner.aggregator(public_state)
        return DPAggregator(inner, Calibration(self._settings), bound)
