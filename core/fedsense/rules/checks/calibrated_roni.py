"""Reject on negative impact (RONI), measured against the round's peers instead of zero."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.checks.norm import CLIP_PERCENT, clipping_scales
from fedsense.rules.integers import CEILING, ONE
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import Limit, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5


class CalibratedRoni(Record):
    name: ClassVar[str] = "roni"
    needs_reference: ClassVar[bool] = True

    clip_percent: PositiveInt = CLIP_PERCENT
    limit: Limit = Limit(spreads=3, least_percent=35)
    widest_percent: PositiveInt = 200

    def measure(self, scene: Scene) -> Figures:
        scales = clipping_scales(scene.norms, self.clip_percent)
        models = (
            scene.model_with(update.floats(scale / ONE))
            for update, scale in zip(scene.updates, scales, strict=True)
        )
        losses = [scene.evaluator.loss(model, forgive_skew=True) for model in models]
        return {"log_loss": np.log(np.array(losses) + _LEAST_LOSS) / scene.evaluator.kind.latitude}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        losses = [case.measurement.approximate["log_loss"] for case in cases]
        findings = weigh(
            cases, self.limit.excesses(losses), tally, Reason.HARMFUL, self.widest_percent
        )
        return [
            Finding(Reason.OUT_OF_RANGE) if loss == CEILING else finding
            for loss, finding in zip(losses, findings, strict=True)
        ]
