"""Screening: six scores of each update, and one sequential test (Page's CUSUM) for each person.

The round's worst score adds to its author's evidence. If all are below 0, the one that raised the
evidence lowers it. Evidence costs weight, and at 1 the update is refused.
"""

from collections.abc import Callable, Mapping
from functools import partial
from math import isqrt
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState, personal_key
from fedsense.rules.checks.norm import clipping_scales
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.sketches import WIDTH
from fedsense.rules.v2 import scores
from fedsense.rules.v2.directions import measure_cosines, note_shares
from fedsense.rules.v2.scores import Score, Updates
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.records import Record
from fedsense.wire.tensors import Tensors

_SPREAD = "spread"


class Screening(Record):
    name: ClassVar[str] = "screening"
    needs_reference: ClassVar[bool] = False

    # How many spreads of backward movement add up to a refusal.
    backwards_spreads: int = Field(3, ge=1, le=1000)
    # The limits of the other scores, as shares of what is usual among the peers.
    shortfall_percent: int = Field(50, ge=1, le=1000)
    length_percent: int = Field(200, ge=101, le=100_000)
    harm_percent: int = Field(33, ge=1, le=100_000)
    # Longer updates than this are shortened to it.
    clip_percent: int = Field(250, ge=100, le=100_000)
    # A cosine says little below this many standard deviations of a random direction's.
    chance: int = Field(9, ge=1, le=100)
    # How far back the model's course and a person's last update reach.
    memory_rounds: int = Field(8, ge=1, le=64)
    # The most evidence that is held against anyone. A round takes away 1 at most.
    most_evidence: int = Field(6, ge=1, le=1000)

    def measure(self, context: RoundContext) -> Figures:
        width = min(context.base.sizes[WEIGHTS], WIDTH)
        chance = min(isqrt((self.chance * ONE) ** 2 // width), ONE)
        figures = measure_cosines(context, self.memory_rounds, chance / ONE)._asdict()
        figures["chance"] = np.full(len(context.names), chance)
        return figures | ({"harm": self._harm(context)} if context.reference else {})

    def remember(self, private_state: Tensors, shares: Mapping[str, int]) -> None:
        note_shares(private_state, shares)

    def judge(self, updates: Updates, method_state: MethodState) -> list[Finding]:
        peers = [it for it in updates if method_state.get(it.name, 0) < ONE] or list(updates)
        tests = self._scores(updates, peers, method_state)
        found: dict[str, list[int]] = {update.name: [] for update in updates}
        for _, score_among in tests:
            score = score_among(peers)
            for update in updates:
                found[update.name].append(score(update))
            # A hostile majority that one score shows must not set the standard for the next.
            peers = [it for it in peers if found[it.name][-1] < ONE] or peers

        bound = median([scores.norm(it) for it in peers]) * self.clip_percent // 100
        findings = []
        for update in updates:
            evidence, cause = self._add_evidence(method_state, update.name, found[update.name])
            if evidence >= ONE:
                findings.append(Finding(tests[cause][0], blame=max(found[update.name]) >= ONE))
            else:
                scale = min(bound * ONE // scores.norm(update), ONE)
                findings.append(Finding(scale=scale, trust=ONE - evidence))
        return findings

    def _scores(
        self, updates: Updates, peers: Updates, state: MethodState
    ) -> list[tuple[Reason, Callable[[Updates], Score]]]:
        """Those that a majority cannot shift come first."""
        chance = updates[0].measurement.exact["chance"]
        spread = max(self._spread(updates, peers, state), chance // 4)
        percent = self.shortfall_percent
        return [
            (Reason.BACKWARDS, lambda it: scores.backwards(it, spread, self.backwards_spreads)),
            (Reason.BACKWARDS, partial(scores.reversed_itself, chance=chance, percent=percent)),
            (Reason.UNORIGINAL, partial(scores.unoriginal, chance=chance, percent=percent)),
            (Reason.IMPLAUSIBLE, partial(scores.noise, chance=chance, percent=percent)),
            (Reason.TOO_LARGE, partial(scores.too_long, percent=self.length_percent)),
            (Reason.HARMFUL, partial(scores.harmful, percent=self.harm_percent)),
        ]

    def _spread(self, updates: Updates, peers: Updates, state: MethodState) -> int:
        """How much a peer's `forward` changes between its rounds, as a running mean."""

        def key(update: MeasuredUpdate) -> str:
            return personal_key("forward", update.name)

        now = {key(it): value for it in updates if (value := scores.figure(it, "forward"))}
        both = [name for name in map(key, peers) if name in now and name in state]
        if both:
            change = median([abs(now[name] - state[name]) for name in both])
            state[_SPREAD] = (2 * state.get(_SPREAD, change) + change) // 3
        state |= now
        return state.get(_SPREAD, 0)

    def _add_evidence(self, state: MethodState, who: str, found: list[int]) -> tuple[int, int]:
        """Gives the new evidence, and the place of the score that raised it."""
        cause_key, worst = personal_key("cause", who), found.index(max(found))
        earlier = state.pop(cause_key, worst)
        cause = worst if found[worst] > 0 else earlier
        evidence = min(state.pop(who, 0) + max(found[cause], -ONE), self.most_evidence * ONE)
        if evidence > 0:
            state[who], state[cause_key] = evidence, cause
        return max(evidence, 0), cause

    def _harm(self, context: RoundContext) -> NDArray[np.float64]:
        """The factor by which the clipped update raises the reference's loss. A loss near 0 is
        easily trebled, so the rise counts against the loss with no model if that is larger."""
        base, scales = context.base.floats, clipping_scales(context.norms, self.clip_percent)
        factors = [dict.fromkeys(base, 1.0) | {WEIGHTS: scale / ONE} for scale in scales]
        reference, outputs = context.evaluator, context.base_outputs
        before, blank = (reference.loss_of(it, forgive_skew=True) for it in (outputs, 0 * outputs))
        rise = np.array(context.losses(base, factors, forgive_skew=True)) - before
        return np.asarray(
            (1 + rise / (max(before, blank) or 1)) ** (1 / reference.kind.loss_spread)
        )
