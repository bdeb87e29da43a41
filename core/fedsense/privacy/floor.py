"""The floor on how many of a participant's examples an update mixes. No task can lower it.

An update is a weighted sum over examples, and a sum of few can be solved for them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.fingerprints import identities, without_calendar
from fedsense.spec.data import DataSettings
from fedsense.spec.published import TaskDefinition
from fedsense.wire.layout import WEIGHTS

FEWEST_EXAMPLES = 64
# Each unit of a layer gives one more equation in the examples.
_EXAMPLES_PER_UNIT = 2
# Windows that overlap much are nearly one example, so readings must fill this many end to end.
_WINDOW_LENGTHS = 8


@dataclass(frozen=True)
class Floor:
    data: DataSettings
    # Different examples of the participant's own.
    examples: int

    @property
    def readings(self) -> int:
        """Steps of a table that differ from the step before."""
        return max(self.examples, _WINDOW_LENGTHS * self.data.window)

    def identities(self, examples: Examples) -> NDArray[np.uint64]:
        return identities(examples, self.data)

    def shortfall(self, examples: Examples) -> str | None:
        """Why no update may be made of these examples, in words for their owner."""
        if (found := len(np.unique(self.identities(examples)))) < self.examples:
            return _too_few(found, self.examples, "windows" if self.data.has_columns else "images")
        if self.data.has_columns and (found := self._changes(examples)) < self.readings:
            return _too_few(found, self.readings, "readings")
        return None

    def without_few_new(self, examples: Examples, before: NDArray[np.uint64]) -> Examples | None:
        """The difference of two updates mixes only what was added, so that must meet the floor.

        `before` are the identities that were trained on. None if too few of those are left.
        """
        is_new = ~np.isin(self.identities(examples), before)
        if not is_new.any() or not self.shortfall(examples.take(np.flatnonzero(is_new))):
            return examples
        known = examples.take(np.flatnonzero(~is_new))
        return None if self.shortfall(known) else known

    def has_lost_few(self, examples: Examples, before: NDArray[np.uint64], count: int) -> bool:
        """Whether these are what is left of `count` examples, after fewer than the floor went."""
        is_known = np.isin(self.identities(examples), before)
        return bool(is_known.all()) and 0 < count - len(examples) < self.examples

    def measured(self, readings: NDArray[Any]) -> NDArray[Any]:
        return without_calendar(readings, self.data)

    def _changes(self, examples: Examples) -> int:
        """A reading that fills the gap after it counts once, however small the task's step."""
        size = len(examples.readings)
        opened = np.bincount(examples.starts, minlength=size + 1)
        closed = np.bincount(examples.starts + examples.window, minlength=size + 1)
        used = self.measured(examples.readings)[np.cumsum(opened - closed)[:size] > 0]
        return 1 + int((used[1:] != used[:-1]).any(axis=1).sum())


def floor_of(definition: TaskDefinition) -> Floor | None:
    """None under local privacy, where noise takes its place.

    Central noise is added after the platform has read an update, and a platform can make up the
    other members of a masked group, so neither lifts it.
    """
    settings, schema = definition.settings, definition.data_schema
    # By name, since the floor guards the participant and no method may declare its way out of it.
    if settings.privacy.mode == "local":
        return None
    hidden = settings.model.options.get("hidden")
    widths = hidden if isinstance(hidden, list | tuple) else [hidden]
    units = sum(width for width in widths if isinstance(width, int))
    units = max(units, settings.data.horizon, len(schema.labels))
    # A convolution or a lone head has too few weights to hold an example for each unit.
    room = definition.sizes[WEIGHTS] // math.prod(schema.shape)
    return Floor(settings.data, max(FEWEST_EXAMPLES, _EXAMPLES_PER_UNIT * min(units, room)))


def fewest_examples(definition: TaskDefinition) -> int:
    """That a participant needs, by the task's own demand and the floor."""
    floor = floor_of(definition)
    return max(definition.settings.data.min_windows, floor.examples if floor else 0)


def can_take_part(definition: TaskDefinition, examples: Examples) -> bool:
    is_enough = len(examples) >= definition.settings.data.min_windows
    return is_enough and not shortfall(definition, examples)


def shortfall(definition: TaskDefinition, examples: Examples) -> str | None:
    floor = floor_of(definition)
    return floor.shortfall(examples) if floor else None


def _too_few(found: int, needed: int, things: str) -> str:
    return (
        f"There are {found:,} different {things}, and an update of this model must mix "
        f"{needed:,}, or it could be solved for them. Add more, or wait for your data to grow."
    )
