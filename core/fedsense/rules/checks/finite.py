"""Weights are always finite, but large ones can make a deep model's outputs overflow."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason


class FiniteLoss:
    name: ClassVar[str] = "finite"
    needs_reference: ClassVar[bool] = True

    def measure(self, scene: Scene) -> Figures:
        base = scene.base.floats
        losses = scene.losses(base, [dict.fromkeys(base, 1.0)] * len(scene.updates))
        return {"finite": np.isfinite(losses).astype(np.int64)}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        return [
            Finding(None if case.measurement.exact["finite"] else Reason.OUT_OF_RANGE)
            for case in cases
        ]
