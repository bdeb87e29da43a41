"""What a round lets be known of its updates: all that was measured, or only a noisy sum."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from fedsense.round.contributions import Contribution
from fedsense.round.measuring import measure, screen
from fedsense.round.rulebook import Rulebook
from fedsense.rules.aggregation import Sum, Term
from fedsense.rules.aggregation.bounds import WITHIN, ClippingBound
from fedsense.rules.aggregation.noisy import Release
from fedsense.rules.checks import Tally
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Measurement, Reason
from fedsense.wire.model import Model
from fedsense.wire.update import Section, Update

# The faults that depend on what an update holds.
_TELLING = (Reason.EMPTY, Reason.OUT_OF_RANGE)


class Curator(Protocol):
    def screen(self, base: Model, contribution: Contribution) -> Update | Reason: ...

    def measure(
        self, scene: Scene, contributions: Sequence[Contribution], faults: dict[str, Reason]
    ) -> list[Case]: ...

    def sum(self, terms: Sequence[Term]) -> Sum: ...


class OpenCurator:
    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook

    def screen(self, base: Model, contribution: Contribution) -> Update | Reason:
        return screen(self._rulebook, base, contribution)

    def measure(
        self, scene: Scene, contributions: Sequence[Contribution], faults: dict[str, Reason]
    ) -> list[Case]:
        return measure(self._rulebook, scene, contributions, faults)

    def sum(self, terms: Sequence[Term]) -> Sum:
        return self._rulebook.aggregator.sum(terms)


class PrivateCurator:
    """Central privacy. Every update that opens gets the same record, whatever it holds."""

    def __init__(self, rulebook: Rulebook, tallies: Mapping[str, Tally]) -> None:
        self._rulebook, self._clipping = rulebook, ClippingBound(rulebook.settings)
        self._bound = self._clipping.bound(tallies.get(ClippingBound.name, {}))
        self._blanks: dict[Update, Update] = {}

    def screen(self, base: Model, contribution: Contribution) -> Update | Reason:
        """An update that is empty or out of range counts as no change, and nobody is told."""
        update, screened = contribution.update, screen(self._rulebook, base, contribution)
        if isinstance(update, Reason) or screened not in _TELLING:
            return screened
        blank = {name: Section(np.zeros_like(it.values), 0) for name, it in update.sections.items()}
        return self._blanks.setdefault(update, Update(blank, update.salt))

    def measure(
        self, scene: Scene, contributions: Sequence[Contribution], faults: dict[str, Reason]
    ) -> list[Case]:
        exact = {}
        if self._clipping.adapts and scene.updates:
            # A void round is recorded too, and epsilon has no share for it.
            is_void = len(contributions) < self._rulebook.settings.min_updates
            exact[WITHIN] = 0 if is_void else self._release(scene.updates).count_within()
        alike = Measurement(exponents=dict.fromkeys(self._rulebook.blueprint.sizes, 0), exact=exact)
        return [
            Case(
                members=tuple(each.members),
                measurement=Measurement(fault=faults[each.name]) if each.name in faults else alike,
            )
            for each in contributions
        ]

    def sum(self, terms: Sequence[Term]) -> Sum:
        return self._release([self._blanks.get(it.update, it.update) for it in terms]).noisy_sum()

    def _release(self, updates: Sequence[Update]) -> Release:
        return Release(self._rulebook.settings, updates, self._bound)
