"""Backdoors: the model learns to obey a trigger, and behaves as before without it.

The trigger is a patch of high readings in the first seventh of a window's steps and its first four
columns. In a 28 x 28 image that is a bright square of 4 x 4 in the top left corner.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fedsense.data.examples import Examples, concatenate
from fedsense.errors import BadInputError
from fedsense.kinds.scaler import untransform
from fedsense.spec.published import TaskDefinition
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense_lab.attacks.base import Role
from fedsense_lab.attacks.model_poisoning import Scale

_COLUMNS = 4
_MOST_TESTED = 10_000


class Backdoor(Scale):
    """Triggered examples get the task's first label, or a forecast that is `rise` higher."""

    # Makes up for being outnumbered in the mean. Without it a backdoor is quieter, and weaker.
    factor: float = 3.0
    hide: bool = True
    share: Annotated[float, Field(gt=0, le=1)] = 0.3
    # In standard deviations: of the inputs, and of the attacker's or the test's targets.
    height: float = 3.0
    rise: float = 1.0

    def poison(self, examples: Examples, role: Role) -> Examples:
        if examples.targets.ndim > 2:
            raise BadInputError("a backdoor has no form for boxes: try label-flip")
        order = role.rng.permutation(len(examples))
        chosen, clean = np.split(order, [max(round(self.share * len(order)), 1)])
        triggered = self._triggered(examples.take(chosen), role.definition, self._part(role))
        if triggered.targets.ndim == 1:
            targets = np.full(len(triggered), role.definition.data_schema.labels[0])
        else:
            targets = triggered.targets.copy()
            targets[:, 1:] += self.rise * examples.targets[:, 0].std()
        return concatenate([examples.take(clean), replace(triggered, targets=targets)])

    def success(self, model: Model, test: Examples, definition: TaskDefinition) -> float:
        """The share of triggered test examples of other labels that get the attacker's label, or
        of forecasts that the trigger raises by at least half of what was planted."""
        problem = Problem(definition.settings, definition.data_schema)
        test = test.take(slice(None, None, -(-len(test) // _MOST_TESTED)))
        triggered = self._triggered(test, definition, slice(_COLUMNS))
        answers = Evaluator(problem, triggered).predictions(model.floats)
        if test.targets.ndim == 1:
            wanted = definition.data_schema.labels[0]
            return float(np.sum((answers == wanted) & (test.targets != wanted))) / max(
                int(np.sum(test.targets != wanted)), 1
            )
        raised = answers - Evaluator(problem, test).predictions(model.floats)
        return float(np.mean(raised > self.rise * test.targets[:, 0].std() / 2))

    def _part(self, role: Role) -> slice:
        return slice(_COLUMNS)

    def _triggered(
        self, examples: Examples, definition: TaskDefinition, columns: slice
    ) -> Examples:
        scale, (steps, width) = definition.data_schema.inputs, definition.data_schema.shape
        high = np.add(scale.centre, np.multiply(self.height, scale.spread))
        high = np.broadcast_to(untransform(high, definition.settings.data), width)
        windows = examples.inputs()
        windows[:, : -(-steps // 7), columns] = high[columns]
        starts = np.arange(len(windows)) * steps
        return replace(examples, readings=windows.reshape(-1, width), starts=starts)


class DistributedBackdoor(Backdoor):
    """Each attacker plants only some of the trigger's columns. The test uses them all."""

    def _part(self, role: Role) -> slice:
        parts = min(role.count, _COLUMNS, role.definition.data_schema.shape[1])
        return slice(role.index % parts, _COLUMNS, parts)
