"""What a round lets be known of its updates: all that was measured, or only a noisy sum."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from fedsense.privacy.clipping_bound import WITHIN, ClippingBound
from fedsense.privacy.dp_aggregator import Release
from fedsense.round.contribution import Contribution
from fedsense.round.measure import measure, screen
from fedsense.round.methods import Methods
from fedsense.rules.aggregation import Sum, Term
from fedsense.rules.checks import Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason
from fedsense.wire.model import Model
from fedsense.wire.update import Section, Update

# The faults that depend on what an update holds.
_TELLING = (Reason.EMPTY, Reason.OUT_OF_RANGE)


class Curator(Protocol):
    def screen(self, base: Model, contribution: Contribution) -> Update | Reason: ...

    def measure(
        self,
        context: RoundContext,
        contributions: Sequence[Contribution],
        faults: dict[str, Reason],
    ) -> list[MeasuredUpdate]: ...

    def sum(self, terms: Sequence[Term]) -> Sum: ...


class OpenCurator:
    def __init__(self, methods: Methods) -> None:
        self._methods = methods

    def screen(self, base: Model, contribution: Contribution) -> Update | Reason:
        return screen(self._methods, base, contribution)

    def measure(
        self,
        context: RoundContext,
        contributions: Sequence[Contribution],
        faults: dict[str, Reason],
    ) -> list[MeasuredUpdate]:
        return measure(self._methods, context, contributions, faults)

    def sum(self, terms: Sequence[Term]) -> Sum:
        return self._methods.aggregator.sum(terms)


class PrivateCurator:
    """Central privacy. Every update that opens gets the same record, whatever it holds."""

    def __init__(self, methods: Methods, tallies: Mapping[str, Tally]) -> None:
        self._methods, self._clipping = methods, ClippingBound(methods.settings)
        self._bound = self._clipping.bound(tallies.get(ClippingBound.name, {}))
        self._blanks: dict[Update, Update] = {}

    def screen(self, base: Model, contribution: Contribution) -> Update | Reason:
        """An update that is empty or out of range counts as no change, and nobody is told."""
        update, screened = contribution.update, screen(self._methods, base, contribution)
        if isinstance(update, Reason) or screened not in _TELLING:
            return screened
        blank = {name: Section(np.zeros_like(it.values), 0) for name, it in update.sections.items()}
        return self._blanks.setdefault(update, Update(blank, update.salt))

    def measure(
        self,
        context: RoundContext,
        contributions: Sequence[Contribution],
        faults: dict[str, Reason],
    ) -> list[MeasuredUpdate]:
        exact = {}
        if self._clipping.adapts and context.updates:
            # A void round is recorded too, and epsilon has no share for it.
            is_void = len(contributions) < self._methods.settings.min_updates
            exact[WITHIN] = 0 if is_void else self._release(context.updates).count_within()
        alike = Measurement(exponents=dict.fromkeys(self._methods.blueprint.sizes, 0), exact=exact)
        return [
            MeasuredUpdate(
                members=tuple(each.members),
                measurement=Measurement(fault=faults[each.name]) if each.name in faults else alike,
            )
            for each in contributions
        ]

    def sum(self, terms: Sequence[Term]) -> Sum:
        return self._release([self._blanks.get(it.update, it.update) for it in terms]).noisy_sum()

    def _release(self, updates: Sequence[Update]) -> Release:
        return Release(self._methods.settings, updates, self._bound)
