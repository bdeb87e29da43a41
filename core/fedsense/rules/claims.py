"""The figure, such as a loss, that some trainers send with each update on its author's word.

It is the update's section `claim`, as a difference from the model's, so it is sealed, signed and
replayed like the rest. It can move a share of the sum, within the trainer's cap, and never pay.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedsense.rules.aggregation import SHARE_BITS
from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.training.trainers import Trainer
from fedsense.wire.layout import CLAIM

_PACE = "pace_ms"


@dataclass(frozen=True)
class ClaimCheck:
    """It follows the filter's checks, so that only accepted updates say what is usual."""

    name: ClassVar[str] = CLAIM
    needs_reference: ClassVar[bool] = False

    trainer: Trainer

    def measure(self, context: RoundContext) -> Figures:
        usual = int(context.base.sections[CLAIM][0])
        sections = (update.sections[CLAIM] for update in context.updates)
        return {CLAIM: np.array([usual + (int(it.values[0]) << it.exponent) for it in sections])}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        sound = {
            update.name: _claim(update)
            for update in updates
            if _claim(update) in self.trainer.claims
        }
        factors = self.trainer.emphasis([*sound.values()]) if sound else []
        findings = {name: Finding(trust=it) for name, it in zip(sound, factors, strict=True)}
        return [findings.get(update.name, Finding(Reason.OUT_OF_RANGE)) for update in updates]


def settle_claims(
    trainer: Trainer,
    accepted: dict[str, Verdict],
    participation: Participation,
    public_state: dict[str, MethodState],
) -> dict[str, Verdict]:
    """Gives the median claim all of its section's weight, so the next model tells it to everyone.

    Notes the round's pace too.
    """
    if not (trainer.claims and accepted):
        return accepted
    ranked = sorted(accepted.values(), key=_claim)
    timed = [verdict for verdict in ranked if verdict.name in participation.timings]
    times = [participation.timings[verdict.name].total_ms for verdict in timed]
    if timed and (pace := trainer.pace([*map(_claim, timed)], times)) is not None:
        public_state[CLAIM][_PACE] = pace
    middle = ranked[(len(ranked) - 1) // 2]
    whole = 1 << SHARE_BITS << middle.measurement.exponents[CLAIM]
    return {
        name: it.model_copy(update={"weights": it.weights | {CLAIM: whole * (it is middle)}})
        for name, it in accepted.items()
    }


def pace_in(public_state: Mapping[str, MethodState]) -> int | None:
    return public_state.get(CLAIM, {}).get(_PACE)


def _claim(update: MeasuredUpdate) -> int:
    return update.measurement.exact[CLAIM]
