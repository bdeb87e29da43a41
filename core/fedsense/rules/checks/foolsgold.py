"""FoolsGold as published: weigh down those whose updates, summed over time, point the same way.

A participant's likeness is its largest cosine with another's summed updates, after pardoning. With
a = 1 - likeness, divided by the round's largest a, its weight is ln(a / (1 - a)) + 1/2, held
between 0 and 1. The step is the weighted sum over all n updates, as in the authors' variant for
deep models.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.data.projections import hashed_signs
from fedsense.rules.checks import Figures, Finding, MethodState, personal_key
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import fold
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.spec.needs import Need, Needs
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record

# 4,096 products of two such numbers add up exactly in float64.
_HISTORY_BITS = 20


class FoolsGoldCheck(Record):
    name: ClassVar[str] = "foolsgold"
    needs_reference: ClassVar[bool] = False
    needs: ClassVar[Needs] = frozenset({Need.SINGLE_UPDATES})

    # A prime, so that the rows of a layer do not fold onto each other.
    sketch_width: int = Field(2039, ge=64, le=4096)
    blame: bool = False

    def measure(self, context: RoundContext) -> Figures:
        signs = hashed_signs(context.base.sizes[WEIGHTS], b"fedsense/1 foolsgold")
        histories = []
        for name, update in zip(context.names, context.updates, strict=True):
            values, exponent = update.sections[WEIGHTS]
            key = personal_key(self.name, name)
            sketch = fold(values * signs, self.sketch_width) << exponent
            context.private_state[key] = context.private_state.get(key, 0) + sketch
            histories.append(context.private_state[key])
        return {"likeness": np.floor(_pardoned_likeness(histories) * ONE).astype(np.int64)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        gaps = [min(max(ONE - update.measurement.exact["likeness"], 0), ONE) for update in updates]
        widest = max(*gaps, 1)
        weights = [_logit_weight(gap * ONE // widest) for gap in gaps]
        # The paper divides by all updates and a round by the accepted ones, so scale to match.
        kept = sum(weight > 0 for weight in weights)
        return [
            Finding(scale=weight * kept // len(updates))
            if weight
            else Finding(Reason.LOOKALIKE, self.blame)
            for weight in weights
        ]


def _pardoned_likeness(histories: Sequence[NDArray[np.int64]]) -> NDArray[np.float64]:
    """Inner products are exact, and IEEE 754 rounds each later step alike on every machine."""
    spare = [max(int(np.abs(row).max()).bit_length() - _HISTORY_BITS, 0) for row in histories]
    rows = (np.stack(histories) >> np.array(spare)[:, None]).astype(np.float64)
    gram = rows @ rows.T
    lengths = np.sqrt(np.maximum(np.diag(gram), 1))
    cosines = gram / np.outer(lengths, lengths)
    np.fill_diagonal(cosines, 0)
    nearest = cosines.max(axis=1)
    # Being like someone who is even more like a third is pardoned in proportion.
    pardon = np.ones_like(cosines)
    np.divide(nearest[:, None], nearest, out=pardon, where=nearest[:, None] < nearest)
    return np.asarray((cosines * pardon).max(axis=1))


def _logit_weight(share: int) -> int:
    """`ln(a / (1 - a)) + 1/2` held between 0 and 1, by the series for `2 atanh(2a - 1)`."""
    # Beyond a quarter either way the weight is 0 or 1 already.
    offset = min(max(2 * share - ONE, -ONE // 4), ONE // 4)
    logit: int = sum(2 * offset**power // (power * ONE ** (power - 1)) for power in (1, 3, 5, 7))
    return min(max(logit + ONE // 2, 0), ONE)
