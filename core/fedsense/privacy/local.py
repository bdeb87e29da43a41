"""The numbers of one participant's DP-SGD. They follow from the spec and its published count."""

import math
from dataclasses import dataclass
from functools import cached_property

from fedsense.errors import BadInputError
from fedsense.privacy.accounting import group_epsilon, sampled_epsilon, sampled_noise
from fedsense.privacy.noise import Noise
from fedsense.spec.data import DataSettings
from fedsense.spec.settings import TaskSettings

# The share of epsilon that pays for publishing the number of examples.
_COUNT_SHARE = 0.02
# The accountant's time and memory grow with the number of steps.
MOST_STEPS = 1_000_000


def noisy_count(settings: TaskSettings, examples: int) -> int:
    """The only form in which the number of examples shapes anything. Draw it once for a task."""
    count = examples + Noise().laplace(1 / (_COUNT_SHARE * settings.privacy.budget))
    # To two figures, so that participants of like size share one calibration.
    return int(float(f"{max(count, settings.data.min_windows):.2g}"))


def windows_per_reading(data: DataSettings) -> int:
    """At most. A reading also stands in for those missing in a short gap after it."""
    if not data.has_columns:
        return 1
    return math.ceil((data.window + data.horizon + data.max_gap) / data.stride)


@dataclass(frozen=True)
class Plan:
    settings: TaskSettings
    # As `noisy_count` gave it.
    rows: int

    @property
    def batch(self) -> int:
        """The size that a batch is expected to have."""
        return min(self.settings.train.batch_size, self.rows)

    @property
    def rate(self) -> float:
        return self.batch / self.rows

    @property
    def steps(self) -> int:
        """In a round."""
        train = self.settings.train
        return train.steps or math.ceil(self.rows / self.batch) * (train.epochs or 1)

    @cached_property
    def noise(self) -> float:
        """As a multiple of the clipping bound."""
        steps = self.steps * self.settings.rounds
        if steps > MOST_STEPS:
            raise BadInputError(
                f"local privacy accounts for up to {MOST_STEPS:,} training steps in a task, "
                f"and this one takes {steps:,}"
            )
        return sampled_noise(self._for_training, self.rate, steps, self.settings.privacy.delta)

    def epsilon(self, updates: int) -> float:
        """For adding or removing one example, once the count and that many updates have left."""
        delta, steps = self.settings.privacy.delta, self.steps * updates
        training = sampled_epsilon(self.noise, self.rate, steps, delta, self._for_training)
        spent = training + _COUNT_SHARE * self.settings.privacy.budget
        # Fewer steps never cost more, though the accountant's slack may make it seem so.
        return (
            min(spent, self.settings.privacy.budget) if updates <= self.settings.rounds else spent
        )

    def reading_epsilon(self, updates: int) -> float:
        """For any other value of one reading, which changes every window that holds it."""
        delta, group = self.settings.privacy.delta, windows_per_reading(self.settings.data)
        return group_epsilon(self.noise, self.rate, self.steps * updates, delta, group)

    @property
    def _for_training(self) -> float:
        return (1 - _COUNT_SHARE) * self.settings.privacy.budget
