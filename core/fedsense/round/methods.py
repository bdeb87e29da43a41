"""A task's methods, as its spec and its version of the rules choose them."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedsense.codecs import CODECS
from fedsense.round.regimes import REGIMES
from fedsense.rules.checks import Tally
from fedsense.rules.claims import ClaimCheck, pace_in
from fedsense.rules.defences import DEFENCES
from fedsense.rules.payout import PAYOUTS, Prospect
from fedsense.rules.reputation import Roster, standings
from fedsense.rules.selection import SELECTORS, SelectionContext
from fedsense.rules.v1.heads_only import for_sharing
from fedsense.rules.v1.originality import for_codec
from fedsense.spec.published import Blueprint
from fedsense.spec.seeds import derive
from fedsense.topologies import TOPOLOGIES
from fedsense.training.trainers import TRAINERS
from fedsense.wire.layout import WEIGHTS, Layer

if TYPE_CHECKING:
    from fedsense.models.network import Network
    from fedsense.round.intake import Intake

# The tally of each participant's link quality.
LINKS = "links"


class Methods:
    def __init__(self, blueprint: Blueprint) -> None:
        settings = blueprint.settings
        self.blueprint = blueprint
        self.settings = settings
        self.topology = blueprint.method(TOPOLOGIES)
        self.codec = blueprint.method(CODECS)
        self.trainer = blueprint.method(TRAINERS)
        self.selector = blueprint.method(SELECTORS)
        self.payout = blueprint.method(PAYOUTS)
        self.defence = blueprint.method(DEFENCES)
        checks = self.defence.checks(blueprint.has_reference)
        dtype, length = self.codec.shapes(blueprint.sizes)[WEIGHTS]
        checks = for_codec(checks, blueprint.sizes[WEIGHTS], np.dtype(dtype).itemsize * length)
        self.checks = self.topology.checks(for_sharing(settings, checks))
        if self.trainer.claims:
            self.checks = [*self.checks, ClaimCheck(self.trainer)]
        self.regime = REGIMES.at(blueprint.rules_version).member(settings.privacy.mode)(blueprint)
        self.checks, self.aggregator = self.regime.filter(self.checks, self.defence.aggregator())

    @cached_property
    def intake(self) -> "Intake":
        return self.topology.intake(self)

    @property
    def upload_bytes(self) -> int:
        """The size of every sealed update."""
        return self.intake.upload_bytes

    @cached_property
    def variances(self) -> NDArray[np.bool_]:
        return self._network().variances()

    @cached_property
    def first_layer(self) -> Layer | None:
        return self._network().first_layer()

    @cached_property
    def class_layer(self) -> Layer | None:
        """A classifier's last layer, which has a row for each label."""
        labels = len(self.blueprint.data_schema.labels)
        last = self._network().layers()[-1:] if self.settings.kind == "classify" else []
        return next((layer for layer in last if layer.rows == labels), None)

    def _network(self) -> "Network":
        # Imported here so that judging and public audits do without torch.
        from fedsense.training.problem import Problem

        return Problem(self.settings, self.blueprint.data_schema).network()

    @cached_property
    def asks(self) -> frozenset[str]:
        """What participants declare on joining."""
        return self.selector.asks | self.payout.asks

    @cached_property
    def budget(self) -> int:
        """The part of a round's reward that allowances and bonuses cannot take."""
        reward = self.settings.reward
        return reward - self.payout.most_allowances(reward) - self.selector.most_bonuses(reward)

    @cached_property
    def places(self) -> int:
        """The most updates that a round takes."""
        return min(self.selector.places, self.payout.places(self.settings, self.budget))

    def deadline(self, round_number: int, tallies: Mapping[str, Tally]) -> float:
        """In seconds, and never more than the task's."""
        return self.trainer.deadline(round_number, self.settings.deadline, pace_in(tallies))

    def prospect(self, round_number: int, selected: int, tallies: Mapping[str, Tally]) -> Prospect:
        seats = max(min(selected, self.places), 1)
        return Prospect(self.settings, round_number, self.budget, seats, tallies)

    def select(self, round_number: int, roster: Roster, tallies: Mapping[str, Tally]) -> list[str]:
        return sorted(self.selector.select(self.call(round_number, roster, tallies)))

    def call(
        self, round_number: int, roster: Roster, tallies: Mapping[str, Tally]
    ) -> SelectionContext:
        seed = self.blueprint.seed
        lots = {address: derive(seed, "lots", round_number, address) for address in roster.evidence}
        links = tallies.get(LINKS, {})
        held = standings(roster, links)
        settings = self.settings.model_copy(update={"min_updates": self.intake.fewest})
        return SelectionContext(
            settings, round_number, self.places, held, lots, links, tallies, roster.marks
        )
