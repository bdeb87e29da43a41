"""Reject on negative impact (RONI) as published: refuse an update that alone raises the error."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.model import Floats
from fedsense.wire.records import Record


class RoniCheck(Record):
    name: ClassVar[str] = "published-roni"
    needs_reference: ClassVar[bool] = True

    rise_percent: int = Field(2, ge=0, le=100)
    blame: bool = False

    def measure(self, scene: Scene) -> Figures:
        rises = [error_with(scene, update.floats()) for update in scene.updates]
        return {"error_rise": np.array(rises) - error_with(scene, None)}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        allowed = ONE * self.rise_percent // 100
        rises = [case.measurement.approximate["error_rise"] for case in cases]
        return [
            Finding(Reason.RAISED_ERROR if rise > allowed else None, self.blame) for rise in rises
        ]


def error_with(scene: Scene, change: Floats | None) -> float:
    """The error on the reference data of the base model, with a change or as it is."""
    evaluator = scene.evaluator
    model = scene.base.floats if change is None else scene.model_with(change)
    return evaluator.kind.error(evaluator.predictions(model), evaluator.examples)
