"""The numbers of one participant's DP-SGD. They follow from the spec and its published count."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from fedsense.data.quantities.inference import quantity_of, unit_of
from fedsense.data.unit_words import RATES
from fedsense.data.units import dimension
from fedsense.errors import BadInputError
from fedsense.privacy.accounting import group_epsilon, group_noise, sampled_epsilon, sampled_noise
from fedsense.privacy.noise import Noise
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.settings import TaskSettings

# The share of epsilon that pays for publishing the number of examples.
_COUNT_SHARE = 0.02
# The accountant's time and memory grow with the number of steps.
MOST_STEPS = 1_000_000
UNIT_SECONDS = {"day": 86_400, "week": 604_800}
# The further steps that a reading counts in. An amount may straddle two steps, and a gap after it
# is filled from two. A counter's reading ends two rises, which each last up to two steps and a bit,
# and tells whether the total was at rest before a reset.
_FURTHER_STEPS = {"amount": 2, "counter": 7}


def noisy_count(settings: TaskSettings, examples: int) -> int:
    """The only form in which the number of examples shapes anything. Draw it once for a task."""
    count = examples + Noise().laplace(1 / (_COUNT_SHARE * settings.privacy.budget))
    # To two figures, so that participants of like size share one calibration.
    return int(float(f"{max(count, settings.data.min_windows):.2g}"))


def windows_holding(data: DataSettings, steps: int = 1) -> int:
    """The most that hold any of a run of steps. The last also fills a short gap after it."""
    if not data.has_columns:
        return 1
    return math.ceil((steps - 1 + data.window + data.horizon + data.max_gap) / data.stride)


def steps_in_unit(settings: TaskSettings) -> int:
    """For any unit but a window."""
    seconds, step = UNIT_SECONDS.get(settings.privacy.unit), settings.data.step
    further = _further_steps(settings.data.quantities.values())
    return (math.ceil(seconds / step) if seconds and step else 1) + further


def steps_per_reading(data: DataSettings, options: ReadOptions) -> int:
    """The longest run of steps that a reading counts in, whatever the owner's files hold."""
    held = math.ceil(options.hold / data.step) if data.step else 0
    quantities = {quantity_of(data, name) for name in data.measured}
    quantities |= {own for name in data.measured if (own := options.quantity(name))}
    is_zero_filled = "zero" in options.gaps.values()
    converts = any(_converts_over_time(unit_of(data, name)) for name in data.measured)
    if data.step and (converts or is_zero_filled or options.stamps == "end"):
        quantities.add("amount")
    # A counter's next rise may then come at any later time, and count in as many windows again.
    is_apart = "counter" in quantities and is_zero_filled
    again = data.window + data.horizon + data.max_gap + data.stride if is_apart else 0
    return 1 + held + _further_steps(quantities) + again


def _further_steps(quantities: Iterable[str]) -> int:
    return max((_FURTHER_STEPS.get(quantity, 0) for quantity in quantities), default=0)


def _converts_over_time(unit: str | None) -> bool:
    """As energy and power do into each other."""
    return dimension(unit) in (*RATES, *RATES.values())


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
        wanted = self._for_training, self.rate, steps, self.settings.privacy.delta
        if self.settings.privacy.unit == "window":
            return sampled_noise(*wanted)
        group = windows_holding(self.settings.data, steps_in_unit(self.settings))
        return group_noise(*wanted, group)

    def epsilon(self, updates: int) -> float:
        """For the task's unit, once the count and that many updates have left."""
        privacy, steps = self.settings.privacy, self.steps * updates
        training = (
            sampled_epsilon(self.noise, self.rate, steps, privacy.delta, self._for_training)
            if privacy.unit == "window"
            else self.readings_epsilon(updates, steps_in_unit(self.settings))
        )
        spent = training + _COUNT_SHARE * privacy.budget
        # Fewer steps never cost more, though the accountant's slack may make it seem so.
        return min(spent, privacy.budget) if updates <= self.settings.rounds else spent

    def readings_epsilon(self, updates: int, run: int) -> float:
        """For any other values in a run of steps, which change every window that holds one."""
        delta, group = self.settings.privacy.delta, windows_holding(self.settings.data, run)
        return group_epsilon(self.noise, self.rate, self.steps * updates, delta, group)

    @property
    def _for_training(self) -> float:
        return (1 - _COUNT_SHARE) * self.settings.privacy.budget
