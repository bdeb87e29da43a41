"""Refuses free riders, whose updates only repeat what others did.

Such an update copies the model's last change, the sum of the round's other updates, or a clique
of jittered copies. Honest updates share a part too, but no honest person is much closer to any of
these than the round's others are.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from fedsense.rules.checks import Check, Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.class_split import is_split
from fedsense.rules.v1.duplicates import CLOSER, twins
from fedsense.rules.v1.figures import CONCENTRATION, approximate, exact
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import Limit, centre_and_spread, judge_by_average
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# Where all are this alike, as with few classes or few inputs, nobody can stand out.
_LEAST_GAP, _LEAST_CLIQUE_GAP = 2 * ONE // 7, 2 * ONE // 5
# An update whose concentration is this far above the median may be in an honest clique.
_MORE_CONCENTRATED = ONE // 5
# Under a class split the usual update is concentrated, and its likeness to the sum counts at only
# this percentage: someone who holds the round's own mix of classes nearly repeats that sum.
_WHERE_SPLIT = -ONE // 15, 75
# No cosine passes 1, so excesses stay small, and a newcomer's level starts near the limit.
_START = 7 * ONE // 8
# With fewer bits for each weight, even a perfect copy has a cosine of only a third or a half.
_BLURRING_BITS = 2


class OriginalityCheck(Record):
    name: ClassVar[str] = "echo"
    needs_reference: ClassVar[bool] = False

    closer: PositiveInt = CLOSER
    # Its unit is the gap between the round's centre and a perfect copy.
    limit: Limit = Limit(spreads=1, least_percent=72)

    def measure(self, context: RoundContext) -> Figures:
        similarity = similarity_in(context)
        # Twins are left out, or whoever was copied would be in a clique.
        alike = np.where(twins(similarity.pairs, self.closer), 0, similarity.pairs)
        # A few neighbours may honestly be alike. A clique is three, and over a tenth of the round.
        place = max(len(alike) - max(len(alike) // 10, 2), 0)
        clique = np.partition(alike, place, axis=1)[:, place]
        return {"echo": np.maximum(similarity.last_step, similarity.others), "clique": clique}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        echoes = self._excesses(exact(updates, "echo"), 35, _LEAST_GAP)
        # People with the same few classes honestly form cliques. Their updates are more
        # concentrated than is usual, and jittered copies are less so.
        concentrations = approximate(updates, CONCENTRATION)
        above, percent = _WHERE_SPLIT if is_split(updates) else (_MORE_CONCENTRATED, 100)
        bound = median(concentrations) + above
        cliques = self._excesses(exact(updates, "clique"), 60, _LEAST_CLIQUE_GAP)
        excesses = [
            max(echo, clique) if concentration < bound else echo * percent // 100
            for echo, clique, concentration in zip(echoes, cliques, concentrations, strict=True)
        ]
        return judge_by_average(updates, excesses, method_state, Reason.UNORIGINAL, start=_START)

    def _excesses(self, cosines: Sequence[int], percentile: int, least_gap: int) -> list[int]:
        centre, spread = centre_and_spread([max(cosine, 0) for cosine in cosines], percentile)
        reach = self._reach(centre, spread, least_gap)
        return [(cosine - centre) * ONE // reach for cosine in cosines]

    def _reach(self, centre: int, spread: int, least_gap: int) -> int:
        return self.limit.reach(spread, unit=max(ONE - centre, least_gap))


class _CompressedOriginalityCheck(OriginalityCheck):
    def _reach(self, centre: int, spread: int, least_gap: int) -> int:
        """Narrower the lower the round's cosines are. High honest cosines differ widely."""
        usual = super()._reach(centre, spread, least_gap)
        return min(max(usual * 3 // 10, centre, 1), usual)


def for_codec(checks: Sequence[Check], weights: int, sent_bytes: int) -> Sequence[Check]:
    """Heavy compression shrinks every cosine, so the limit on copying shrinks too."""
    if 8 * sent_bytes >= _BLURRING_BITS * weights:
        return checks
    return [
        _CompressedOriginalityCheck(**dict(it)) if isinstance(it, OriginalityCheck) else it
        for it in checks
    ]
