"""Whether an update came from real readings.

Training moves the first layer mostly along directions in which its inputs vary. Noise and
planted triggers put their energy elsewhere, which whitening by the reference makes plain.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE, robust_z
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record


class PlausibilityCheck(Record):
    name: ClassVar[str] = "plausibility"
    needs_reference: ClassVar[bool] = True

    refuse_z: int = 4
    spread_floor_percent: int = 15

    def measure(self, scene: Scene) -> Figures:
        whitening = scene.evaluator.whitening
        if whitening is None:
            return {"whitened": np.zeros(len(scene.updates))}
        layers = (update.sections[WEIGHTS].values[whitening.span] for update in scene.updates)
        return {"whitened": np.array([whitening.log_gain(layer) for layer in layers])}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        gains = [case.measurement.approximate["whitened"] for case in cases]
        scores = robust_z(gains, ONE * self.spread_floor_percent // 100)
        return [Finding(Reason.IMPLAUSIBLE if z > self.refuse_z * ONE else None) for z in scores]
