"""Reject on negative impact (RONI), measured against the round's peers instead of zero."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.checks.norm import clipping_scales
from fedsense.rules.integers import CEILING, ONE, median, robust_z
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record


class CalibratedRoni(Record):
    name: ClassVar[str] = "roni"
    needs_reference: ClassVar[bool] = True

    clip_percent: int = 150
    refuse_z: int = 4
    spread_floor_percent: int = 3

    def measure(self, scene: Scene) -> Figures:
        scales = clipping_scales(scene.norms, self.clip_percent)
        models = (
            scene.model_with(update.floats(scale / ONE))
            for update, scale in zip(scene.updates, scales, strict=True)
        )
        losses = [scene.evaluator.loss(model, forgive_skew=True) for model in models]
        return {"loss": np.array(losses)}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        losses = [case.measurement.approximate["loss"] for case in cases]
        scores = robust_z(losses, median(losses) * self.spread_floor_percent // 100)
        limit = self.refuse_z * ONE
        findings = []
        for case, loss, score in zip(cases, losses, scores, strict=True):
            # The cap lets one bad round fade quickly.
            average = tally[case.name] = (tally.get(case.name, 0) + min(score, 3 * limit)) // 2
            findings.append(Finding(Reason.HARMFUL if average > limit or loss == CEILING else None))
        return findings
