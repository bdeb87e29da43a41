"""The alignment check under local privacy, where noise makes one round's cosines too small.

Its figure is an update's alignment plus its cosine with the sum of the round's others. Each round
adds a log-likelihood ratio, in millionths of a nat, to a sequential test between two hypotheses:
that a person's figures centre on zero, as an honest outlier's might, or on the opposite of the
typical one. How much their updates lower the reference loss is tested in the same way.
"""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.sketches import WIDTH
from fedsense.rules.v1.figures import ALIGNMENT, HARM, exact
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import middle_and_spread
from fedsense.rules.verdicts import MeasuredUpdate, Reason

# From this median alignment, the plain check sees well enough, and this one refuses nobody.
_AGREED = ONE // 5
# Proof is kept, as a minority that agreed with the others at first may honestly oppose them later.
# The floor lets a repaired sensor return.
_PROVEN, _REFUSED, _WORST = 5 * ONE, -5 * ONE, -20 * ONE
# A change in the logarithm of the loss that is too small to mean anything.
_SLIGHT = ONE // 30
_FIGURE = "heading"


class NoisyAlignmentCheck:
    name: ClassVar[str] = "heading"
    needs_reference: ClassVar[bool] = False

    def __init__(self, weights: int) -> None:
        # The spread of two cosines of pure noise, which a small round may understate.
        self._chance = isqrt(2 * ONE**2 // min(weights, WIDTH))

    def measure(self, context: RoundContext) -> Figures:
        similarity = similarity_in(context)
        return {ALIGNMENT: similarity.alignment, _FIGURE: similarity.alignment + similarity.others}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        if median(exact(updates, ALIGNMENT)) >= _AGREED:
            return [Finding()] * len(updates)
        findings = []
        for update, evidence in zip(updates, self._evidence(updates), strict=True):
            if (record := method_state.get(update.name, 0)) < _PROVEN:
                record = method_state[update.name] = min(max(record + evidence, _WORST), _PROVEN)
            refusal = Finding(Reason.BACKWARDS, blame=evidence <= _REFUSED)
            findings.append(refusal if record <= _REFUSED else Finding())
        return findings

    def _evidence(self, updates: Sequence[MeasuredUpdate]) -> list[int]:
        ratios = _log_ratios(exact(updates, _FIGURE), self._chance)
        if HARM not in updates[0].measurement.approximate:
            return ratios
        # Noise hardly moves the loss of a large model, where it drowns every cosine.
        helps = [-update.measurement.approximate[HARM] for update in updates]
        usual = median(helps)
        by_help = _log_ratios(helps, max(usual // 3, _SLIGHT))
        # Cosines never count against someone who lowers the loss as much as is usual.
        return [
            (ratio if own < usual else max(ratio, 0)) + more
            for ratio, own, more in zip(ratios, helps, by_help, strict=True)
        ]


def _log_ratios(figures: Sequence[int], least_spread: int) -> list[int]:
    """Of two normal densities, about zero and about the opposite of the typical figure."""
    typical, spread = middle_and_spread(figures)
    typical, spread = max(typical, 0), max(spread, least_spread)
    return [typical * (figure + typical // 2) * ONE // spread**2 for figure in figures]
