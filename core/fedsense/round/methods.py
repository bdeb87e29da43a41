"""The methods that a task's rounds run with. `fedsense.task.methods` loads them from its spec."""

from dataclasses import dataclass
from functools import cached_property

from fedsense.codecs import Codec
from fedsense.round.filter import Filter
from fedsense.round.layers import ModelLayers
from fedsense.round.open import UploadProtocol
from fedsense.round.state import PublicState
from fedsense.rules.aggregation import Aggregator
from fedsense.rules.claims import pace_in
from fedsense.rules.participation import Timing
from fedsense.rules.payout import Payout, RoundTerms
from fedsense.rules.selection import Selector
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.training.trainers import Trainer


@dataclass(frozen=True, eq=False)
class Methods:
    definition: TaskDefinition
    selector: Selector
    trainer: Trainer
    codec: Codec
    uploads: UploadProtocol
    filter: Filter
    payout: Payout
    layers: ModelLayers
    # How long training takes depends on the data, so a private task keeps it off the record.
    publishes_timings: bool
    # The task's own, unless a topology runs the round for a part of the crowd.
    reward: int
    min_updates: int

    @property
    def settings(self) -> TaskSettings:
        return self.definition.settings

    @cached_property
    def aggregator(self) -> Aggregator:
        """The first round's, for what it declares, which is the same in every round."""
        return self.filter.aggregator({})

    @cached_property
    def asks(self) -> frozenset[str]:
        """What participants declare on joining."""
        return self.selector.asks | self.payout.asks

    @cached_property
    def budget(self) -> int:
        """The part of a round's reward that allowances and bonuses cannot take."""
        reward = self.reward
        return reward - self.payout.most_allowances(reward) - self.selector.most_bonuses(reward)

    @cached_property
    def places(self) -> int:
        """The most updates that a round takes."""
        return min(self.selector.places, self.payout.places(self.settings, self.budget))

    def deadline(self, round_number: int, public_state: PublicState) -> float:
        """In seconds, and never more than the task's."""
        return self.trainer.deadline(round_number, self.settings.deadline, pace_in(public_state))

    def round_terms(
        self, round_number: int, selected: int, public_state: PublicState
    ) -> RoundTerms:
        places = max(min(selected, self.places), 1)
        return RoundTerms(self.settings, round_number, self.budget, places, public_state)

    def public_timings(self, timings: dict[str, Timing]) -> dict[str, Timing]:
        return timings if self.publishes_timings else dict.fromkeys(timings, Timing())
