"""Reject on negative impact (RONI), measured against the round's peers instead of zero.

The reference data comes from one site, which may differ from an honest participant's. So harm to it
counts in full only if the update is also less aligned than the others, and either confuses classes
or comes from someone who has never lowered the reference loss.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, MethodState, personal_key
from fedsense.rules.checks.norm import CLIP_PERCENT, clipping_scales
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import CEILING, ONE, median
from fedsense.rules.v1.class_split import is_split
from fedsense.rules.v1.figures import (
    ALIGNMENT,
    HARM,
    LABEL_SWAP,
    LAG,
    SELF_SIMILARITY,
    approximate,
    exact,
)
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import (
    NARROWEST,
    Limit,
    centre_and_spread,
    judge_by_own_limit,
    restore_trust_if_few,
)
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# Keeps the logarithm of a tiny loss from magnifying the differences between processors.
_LEAST_LOSS = 1e-5
# The lag from which harm counts in full, and the share of it that counts without any lag.
_FAR_BEHIND, _LEAST_SHARE = 3 * ONE // 10, 2 * ONE // 5
_FORWARD = ONE // 6
_helped_key, _doubted_key = (partial(personal_key, topic) for topic in ("helped", "doubted"))
_MOST_HELP, _CLEAR_HARM = ONE // 10, ONE // 25
_TRUST_IN_DOUBT = ONE // 8
# If first updates usually help this much, low alignment is due to a codec and not to skewed data.
_QUICK_START = 2 * ONE // 5


class CalibratedRoni(Record):
    name: ClassVar[str] = "roni"
    needs_reference: ClassVar[bool] = True

    clip_percent: PositiveInt = CLIP_PERCENT
    limit: Limit = Limit(spreads=3, least_percent=25)
    widest_percent: PositiveInt = 200

    def measure(self, context: RoundContext) -> Figures:
        scales = clipping_scales(context.norms, self.clip_percent)
        base = context.base.floats
        factors = [dict.fromkeys(base, scale / ONE) for scale in scales]
        before = context.evaluator.loss(base, forgive_skew=True)
        after = np.array(context.losses(base, factors, forgive_skew=True))
        harm = np.log(after + _LEAST_LOSS) - np.log(before + _LEAST_LOSS)
        loss_spread, similarity = context.evaluator.kind.loss_spread, similarity_in(context)
        alignment = similarity.alignment
        # Under a class split there is no common direction to lag behind.
        farthest = 0 if similarity.split else _FAR_BEHIND
        lag = (median(alignment.tolist()) - alignment).clip(0, farthest)
        figures = {
            HARM: harm / loss_spread,
            ALIGNMENT: alignment,
            SELF_SIMILARITY: similarity.self_similarity,
        }
        # Dividing by a spread above 1 has already allowed for differences between sites.
        return figures | ({LAG: lag} if loss_spread == 1 else {})

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        harms = approximate(updates, HARM)
        centre, spread = centre_and_spread(harms)
        reach = self.limit.reach(spread)
        if not method_state and _has_no_common_direction(updates, centre):
            starts = zip(updates, harms, strict=True)
            method_state |= {
                _doubted_key(update.name): 1 for update, harm in starts if harm > _CLEAR_HARM
            }
        method_state |= {
            _helped_key(update.name): 1
            for update, harm in zip(updates, harms, strict=True)
            if harm < 0
        }
        doubted = _still_doubted(updates, method_state)
        # Under a class split, holders of a hard class start as badly, so doubt costs only weight.
        accused = set() if is_split(updates) else doubted
        method_state |= {update.name: NARROWEST for update in updates if update.name in accused}
        excesses = [
            (harm - min(centre, 0)) * ONE // reach
            if update.name in accused
            else _excess(update, centre, reach, method_state)
            for update, harm in zip(updates, harms, strict=True)
        ]
        findings = restore_trust_if_few(
            judge_by_own_limit(updates, excesses, method_state, Reason.HARMFUL, self.widest_percent)
        )
        for at, update in enumerate(updates):
            if harms[at] == CEILING:
                findings[at] = Finding(Reason.OUT_OF_RANGE)
            elif update.name in doubted:
                findings[at] = findings[at]._replace(trust=_TRUST_IN_DOUBT)
        return findings


def _has_no_common_direction(updates: Sequence[MeasuredUpdate], centre: int) -> bool:
    """If people hold different classes, the first round's alignment tells nothing. Whoever then
    harms the untrained classifier is doubted, and gets little weight and the narrowest limit."""
    figures = [update.measurement.exact for update in updates]
    unclear = LAG in figures[0] and median([it[ALIGNMENT] for it in figures]) <= _FORWARD
    return is_split(updates) or (unclear and -_QUICK_START < centre < -_MOST_HELP)


def _still_doubted(updates: Sequence[MeasuredUpdate], method_state: MethodState) -> set[str]:
    """Late in a task honest updates do as much harm as flipped ones, so passing clears nobody. A
    doubt ends if the author lowers the loss, or changes direction as a repaired sensor would."""
    doubted = [update for update in updates if _doubted_key(update.name) in method_state]
    usual = median(exact(updates, SELF_SIMILARITY)) if doubted else 0
    for update in doubted:
        if (
            _helped_key(update.name) in method_state
            or 2 * update.measurement.exact[SELF_SIMILARITY] < usual
        ):
            del method_state[_doubted_key(update.name)]
    return {update.name for update in doubted if _doubted_key(update.name) in method_state}


def _excess(update: MeasuredUpdate, centre: int, reach: int, method_state: MethodState) -> int:
    figures = update.measurement
    # A well aligned update is not blamed for lowering the loss less than the others do.
    par = max(centre, 0) if figures.exact[ALIGNMENT] > _FORWARD else centre
    share = ONE
    if LAG in figures.exact:
        # Where there are too few classes to measure a swap, it counts as slight.
        swap = figures.approximate.get(LABEL_SWAP, _FAR_BEHIND // 4)
        lag, has_helped = figures.exact[LAG], _helped_key(update.name) in method_state
        doubt = min(lag, max(swap, 0)) if has_helped else min(2 * lag, _FAR_BEHIND)
        share = _LEAST_SHARE + (ONE - _LEAST_SHARE) * doubt // _FAR_BEHIND
    return (figures.approximate[HARM] - par) * share // reach
