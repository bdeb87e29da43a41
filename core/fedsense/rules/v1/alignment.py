"""Refuses updates that point against the model's progress, such as sign flips.

Early in a task all honest updates point forwards. Later, a minority with other data may honestly
point backwards, so low alignment alone costs weight and not pay. An update is refused if its author
pointed backwards while the others agreed on a direction, or if it reverses the author's earlier
updates.

Under a class split the updates never agree on a direction, so alignment alone proves nothing.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.class_split import bias_skew, is_split
from fedsense.rules.v1.figures import ALIGNMENT, BIAS_SKEW, HARM, SELF_SIMILARITY, exact
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import centre_and_spread, restore_trust_if_few, trust
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# Cosines smaller than this come about by chance.
_MARGIN = ONE // 20
# The round agrees on a direction by as much as its typical alignment exceeds this.
_AGREED = ONE // 5
# A participant's record rises as it points forwards in such rounds, and falls otherwise.
_PROVEN_RECORD, _DOUBTFUL_RECORD, _BAD_RECORD = ONE // 8, -ONE // 30, -ONE // 10
# The record of someone whose first update pointed backwards, yet lowered the reference loss.
_EXEMPT_RECORD = ONE
# A change in the logarithm of the loss that is too small to mean anything.
_SLIGHT = ONE // 30
# Without a proven record, alignment below this is refused at once.
_FAR_BACKWARDS = -3 * ONE // 8
_SPREADS, _FIRST_ROUND_WEIGHT = 3, 4
# Training on one class can honestly do much harm, so only this much of it counts against merit.
_MOST_HARM, _NO_MERIT = ONE // 4, -ONE // 3


class AlignmentCheck(Record):
    name: ClassVar[str] = "course"
    needs_reference: ClassVar[bool] = False

    def measure(self, context: RoundContext) -> Figures:
        similarity = similarity_in(context)
        figures = {ALIGNMENT: similarity.alignment, SELF_SIMILARITY: similarity.self_similarity}
        if similarity.split and (layer := context.class_layer()):
            figures[BIAS_SKEW] = np.array([bias_skew(values, layer) for values in context.weights])
        return figures

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        alignments = exact(updates, ALIGNMENT)
        reversals = _reversals(updates, alignments)
        if is_split(updates):
            pairs = zip(updates, reversals, strict=True)
            return [_judge_under_split(update, method_state, reverses=it) for update, it in pairs]
        typical, spread = _typical_and_spread(alignments)
        agreement = max(typical - _AGREED, 0)
        if not method_state:
            # An untrained model has most to learn from everyone, so the first round tells most.
            agreement *= _FIRST_ROUND_WEIGHT
            method_state |= {
                update.name: _first_record(update, agreed=agreement > 0) for update in updates
            }
        reach = max(typical + _MARGIN, _SPREADS * spread, _MARGIN)
        lowest = min(_FAR_BACKWARDS, typical - _SPREADS * spread)
        findings = []
        for update, alignment, reverses in zip(updates, alignments, reversals, strict=True):
            record = method_state.get(update.name, 0)
            if record < _PROVEN_RECORD:
                # Alignment near zero does not spoil a good record, or repair a bad one.
                par = typical // 4 if record < _DOUBTFUL_RECORD else -typical // 4
                record = min(
                    record * 63 // 64 + agreement * (alignment - par) // ONE, _PROVEN_RECORD
                )
            # A bad record counts only while alignment stays low, so a repaired sensor recovers.
            doubtful = record < _DOUBTFUL_RECORD and alignment < min(typical, _AGREED)
            far_backwards = record < _PROVEN_RECORD and alignment < lowest
            if record != _EXEMPT_RECORD and (reverses or doubtful or far_backwards):
                method_state[update.name] = record
                findings.append(Finding(Reason.BACKWARDS, blame=reverses or record < _BAD_RECORD))
            else:
                method_state[update.name] = record * 3 // 4 if record < _DOUBTFUL_RECORD else record
                findings.append(Finding(trust=trust((typical - alignment) * ONE // reach)))
        return restore_trust_if_few(findings)


def _first_record(update: MeasuredUpdate, *, agreed: bool) -> int:
    """Pointing forwards with the others in the first round proves a participant. A flipped update
    never helps an untrained model, so the reference loss can clear others, such as the holder of a
    rare class."""
    figures = update.measurement
    alignment, harm = figures.exact[ALIGNMENT], figures.approximate.get(HARM, ONE)
    if agreed and alignment > 0:
        return _PROVEN_RECORD
    if agreed:
        return _EXEMPT_RECORD if alignment < -_MARGIN and harm < -_SLIGHT else 0
    return _PROVEN_RECORD if harm < _SLIGHT else 0


def _judge_under_split(
    update: MeasuredUpdate, method_state: MethodState, *, reverses: bool
) -> Finding:
    """An honest update either favours its few classes, or has many and so is aligned and lowers the
    reference loss. Whoever does none of these in their first round is refused until they do."""
    figures = update.measurement
    harm = min(figures.approximate.get(HARM, 0), _MOST_HARM)
    merit = figures.exact[BIAS_SKEW] + figures.exact[ALIGNMENT] - harm
    first = method_state.setdefault(update.name, merit)
    if reverses or (first < _NO_MERIT and merit < 0):
        return Finding(Reason.BACKWARDS, blame=reverses or merit < _NO_MERIT)
    return Finding()


def _reversals(updates: Sequence[MeasuredUpdate], alignments: Sequence[int]) -> list[bool]:
    """Which updates reverse their authors' earlier ones. An honest outlier is consistent."""
    own = exact(updates, SELF_SIMILARITY)
    sums = [sum(pair) for pair in zip(alignments, own, strict=True)]
    typical, spread = _typical_and_spread(sums)
    limit = min(-2 * _MARGIN, typical - _SPREADS * spread)
    against = min(-median(own) // 3, 0)
    return [cosine < against and total < limit for cosine, total in zip(own, sums, strict=True)]


def _typical_and_spread(values: Sequence[int]) -> tuple[int, int]:
    """For a figure on which attackers score lowest."""
    centre, spread = centre_and_spread([-value for value in values])
    return -centre, spread
