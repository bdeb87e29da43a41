"""Does a participant hold real data? Its probe is tried on the reference, against chance."""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, percentile
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.spec.needs import Need, Needs
from fedsense.wire.layout import PROBE, PROBE_FEATURES
from fedsense.wire.records import Record


class Qualification(Record):
    name: ClassVar[str] = "qualification"
    title: ClassVar[str] = "the test for real data"
    needs_reference: ClassVar[bool] = True
    section: ClassVar[str] = PROBE
    left_out_without: ClassVar[Needs] = frozenset(
        {Need.REFERENCE, Need.SINGLE_UPDATES, Need.DATA_WITHOUT_NOISE, Need.ONE_MODEL}
    )

    # Readings may be this many times the reference's, or as many times smaller.
    magnitude: int = Field(100, ge=2, le=10**6)
    # Points by which the shares of frozen and of orderly readings may miss the reference's.
    vitals_percent: int = Field(33, ge=1, le=100)
    # These two are shares of the skill of the reference's own probe. The first always suffices.
    enough_percent: int = Field(33, ge=0, le=100)
    # So does a skill within this gap of the round's best, or a fitted skill within it of the
    # reference's, as that may be unlike everyone's data or unlike one person's.
    gap_percent: int = Field(50, ge=0, le=100)
    # The percentile of the round that counts as its best.
    best_percent: int = Field(90, ge=50, le=100)

    def measure(self, context: RoundContext) -> Figures:
        # Imported here so that judging and public audits do without torch.
        from fedsense.training.probe import Score, scorer_for

        scorer = scorer_for(context.evaluator)
        scores = np.array([*scorer.scores(it.section_floats(PROBE) for it in context.updates)])
        own = {
            f"reference_{name}": np.full(len(scores), getattr(scorer.own, name))
            for name in ("skill", "frozen", "order")
        }
        return dict(zip(Score._fields, scores.T, strict=True)) | own

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        """Nobody is blamed, so whoever mends their file is paid from the next round."""
        shortfalls = [-update.measurement.approximate["skill"] for update in updates]
        best = -percentile(shortfalls, 100 - self.best_percent)
        return [Finding(self._refusal(update, best), blame=False) for update in updates]

    def _refusal(self, update: MeasuredUpdate, best: int) -> Reason | None:
        figures, points = update.measurement.approximate, ONE * self.vitals_percent // 100
        if max(figures["magnitude"], ONE**2 // max(figures["magnitude"], 1)) > self.magnitude * ONE:
            return Reason.WRONG_UNITS
        # Where the reference often stands still, as rain does, another site may do so far more.
        if figures["frozen"] > 2 * figures["reference_frozen"] + points:
            return Reason.STUCK
        order = figures["reference_order"]
        if figures["order"] < min(order * self.enough_percent // 100, order - points):
            return Reason.SHUFFLED

        reference = figures["reference_skill"]
        gap = reference * self.gap_percent // 100
        bar = min(reference * self.enough_percent // 100, best - gap)
        lacks_skill = bar > 0 and figures["skill"] < bar * attainable(update.rows, best) // ONE
        return (
            Reason.NO_SKILL if lacks_skill and figures["fitted_skill"] < reference - gap else None
        )


def attainable(rows: int, skill: int) -> int:
    """The share of a skill that so few examples can show, as each feature adds sampling noise."""
    signal = rows * skill**2
    return isqrt(signal * ONE**2 // (signal + PROBE_FEATURES * ONE**2))
