"""Screening: six scores of each update beside its peers, and one sequential test for each person.

A score is 0 for a typical update. The round's worst adds to its author's evidence as far as it
passes its limit, and takes evidence away as far as it stays inside. This is Page's CUSUM test.
"""

from collections.abc import Callable, Sequence
from math import isqrt
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState, personal_key
from fedsense.rules.checks.norm import clipping_scales
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import CEILING, ONE, median, percentile
from fedsense.rules.sketches import WIDTH
from fedsense.rules.v2.directions import measure_cosines
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record

Updates = Sequence[MeasuredUpdate]
# Given its peers, a function from an update to its score, in millionths of the score's limit.
Score = Callable[[Updates], Callable[[MeasuredUpdate], int]]

# Keeps the ratio of two tiny losses from magnifying the differences between processors.
_LEAST_LOSS = 1e-4


class Screening(Record):
    name: ClassVar[str] = "screening"
    needs_reference: ClassVar[bool] = False

    # The limits of the scores.
    backwards_percent: int = Field(50, ge=1, le=1000)
    replay_percent: int = Field(40, ge=1, le=1000)
    noise_percent: int = Field(50, ge=1, le=1000)
    length_percent: int = Field(280, ge=101, le=100_000)
    harm_percent: int = Field(300, ge=101, le=100_000)
    # A cosine says little below this many standard deviations of a random direction's.
    chance: int = Field(9, ge=1, le=100)
    # What histories keep from one round to the next.
    memory_percent: int = Field(80, ge=1, le=99)
    # The evidence at which updates are refused, and the most that is held against anyone.
    threshold_percent: int = Field(50, ge=1, le=10_000)
    most_percent: int = Field(600, ge=1, le=100_000)

    @property
    def clip_percent(self) -> int:
        """Halfway to the limit of length, in ratios."""
        return isqrt(100 * self.length_percent)

    def measure(self, context: RoundContext) -> Figures:
        width = min(context.base.sizes[WEIGHTS], WIDTH)
        chance = min(isqrt((self.chance * ONE) ** 2 // width), ONE)
        cosines = measure_cosines(context, self.memory_percent, chance // 2)
        figures = {**cosines._asdict(), "chance": np.full(len(context.names), chance)}
        return figures | ({"harm": self._harm(context)} if context.reference else {})

    def judge(self, updates: Updates, method_state: MethodState) -> list[Finding]:
        threshold = ONE * self.threshold_percent // 100
        peers = [it for it in updates if method_state.get(it.name, 0) < threshold] or list(updates)
        scores, worst = self._scores(), dict.fromkeys((it.name for it in updates), (0, 0))
        for at, (_, score) in enumerate(scores):
            score_of = score(peers)
            worst = {it.name: max(worst[it.name], (score_of(it), at)) for it in updates}
            # A hostile majority that one score shows must not set the standard for the next.
            peers = [it for it in peers if worst[it.name][0] <= ONE] or peers

        bound = _best_third([_norm(it) for it in peers]) * self.clip_percent // 100
        findings = []
        for update in updates:
            excess, at = worst[update.name]
            evidence, at = self._add_evidence(method_state, update.name, excess - ONE, at)
            if evidence >= threshold:
                findings.append(Finding(scores[at][0], blame=excess - ONE >= threshold))
            else:
                scale = min(bound * ONE // _norm(update), ONE)
                findings.append(Finding(scale=scale, trust=ONE - evidence * ONE // threshold))
        return findings

    def _add_evidence(self, state: MethodState, who: str, added: int, at: int) -> tuple[int, int]:
        """Gives the new evidence, and the score that last added to it."""
        cause = personal_key("cause", who)
        evidence = min(state.pop(who, 0) + added, ONE * self.most_percent // 100)
        earlier = state.pop(cause, at)
        if evidence <= 0:
            return 0, at
        state[who], state[cause] = evidence, at if added > 0 else earlier
        return evidence, state[cause]

    def _scores(self) -> list[tuple[Reason, Score]]:
        """Those that a majority cannot shift come first."""
        return [
            (Reason.BACKWARDS, lambda peers: self._against("trend", peers)),
            (Reason.BACKWARDS, lambda peers: self._against("history", peers)),
            (Reason.UNORIGINAL, self._replay),
            (Reason.IMPLAUSIBLE, self._noise),
            (Reason.TOO_LARGE, self._length),
            (Reason.HARMFUL, self._harmfulness),
        ]

    def _against(self, figure: str, peers: Updates) -> Callable[[MeasuredUpdate], int]:
        """1 for an update that points backwards as clearly as its peers point either way."""
        usual = max(median([abs(_exact(it, figure)) for it in peers]), _exact(peers[0], "chance"))
        return lambda it: -_exact(it, figure) * ONE * 100 // (usual * self.backwards_percent)

    def _replay(self, peers: Updates) -> Callable[[MeasuredUpdate], int]:
        """1 for an update that holds only what is public. A steady part of its own excuses that."""

        def own(update: MeasuredUpdate) -> int:
            return max(ONE - _exact(update, "public") ** 2 // ONE, 1)

        usual = -_best_third([-own(it) for it in peers])

        def score(update: MeasuredUpdate) -> int:
            lacking = ONE - own(update) * ONE // usual - max(_exact(update, "history"), 0)
            return lacking * 100 // self.replay_percent

        return score

    def _noise(self, peers: Updates) -> Callable[[MeasuredUpdate], int]:
        """1 for an update that is related to nothing, where its peers clearly are."""

        def related(update: MeasuredUpdate) -> int:
            return max(_exact(update, "public"), abs(_exact(update, "history")))

        chance = _exact(peers[0], "chance")
        usual = min(-_best_third([-related(it) for it in peers]), chance)
        return lambda it: (
            _exact(it, "has_history")
            * (usual - related(it))
            * ONE
            * 100
            // (chance * self.noise_percent)
        )

    def _length(self, peers: Updates) -> Callable[[MeasuredUpdate], int]:
        """More rows may mean more steps. The update is clipped all the same."""
        usual = _best_third([_norm(it) for it in peers])
        rows = max(_best_third([it.rows for it in peers]), 1)
        return lambda it: _excess(
            _norm(it) * rows // max(it.rows, rows), usual, self.length_percent
        )

    def _harmfulness(self, peers: Updates) -> Callable[[MeasuredUpdate], int]:
        """Reject on negative impact (RONI), with the peers' impact in place of none."""
        usual = max(_best_third([harm_of(it) for it in peers]), ONE)
        return lambda it: _excess(harm_of(it), usual, self.harm_percent)

    def _harm(self, context: RoundContext) -> np.ndarray:
        """The reference's loss with the clipped update, over that without."""
        base, scales = context.base.floats, clipping_scales(context.norms, self.clip_percent)
        factors = [dict.fromkeys(base, scale / ONE) for scale in scales]
        before = context.evaluator.loss_of(context.base_outputs, forgive_skew=True)
        after = np.array(context.losses(base, factors, forgive_skew=True))
        return np.asarray((after + _LEAST_LOSS) / (before + _LEAST_LOSS))


def harm_of(update: MeasuredUpdate) -> int:
    return update.measurement.approximate.get("harm", ONE)


def _best_third(values: Sequence[int]) -> int:
    """A low value that is still an honest one's, if up to two thirds are hostile and high."""
    return percentile(values, 34)


def _excess(value: int, usual: int, limit_percent: int) -> int:
    return min((value - usual) * ONE * 100 // (usual * (limit_percent - 100)), CEILING)


def _exact(update: MeasuredUpdate, figure: str) -> int:
    return update.measurement.exact[figure]


def _norm(update: MeasuredUpdate) -> int:
    return _exact(update, "norm")
