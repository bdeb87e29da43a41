"""A round of anchors. It judges and pays, and the model on the chain never changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fedsense.round.contributions import Contribution
from fedsense.round.judging import Appraiser, decide
from fedsense.round.playing import Round, Track
from fedsense.round.report import Outcome
from fedsense.round.rulebook import Rulebook
from fedsense.rules.trials import Trier, try_here
from fedsense.rules.turnout import NO_TURNOUT, Turnout
from fedsense.rules.verdicts import Case
from fedsense.topologies.coalitions.witnessing import measure_anchors
from fedsense.training.evaluator import Evaluator


class AnchoredRound(Round):
    def __init__(
        self,
        rulebook: Rulebook,
        track: Track,
        selected: Sequence[str],
        contributions: Sequence[Contribution],
        reference: Evaluator | None,
        trier: Trier = try_here,
        turnout: Turnout = NO_TURNOUT,
    ) -> None:
        self._rulebook, self._track, self._selected = rulebook, track, selected
        self._turnout = turnout
        self._cases = measure_anchors(rulebook, track.tallies, contributions)

    def measure(self) -> list[Case]:
        return self._cases

    def play(
        self,
        cases: Sequence[Case] | None = None,
        appraise: Appraiser | None = None,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> tuple[Outcome, Track]:
        track, cases = self._track, self._cases if cases is None else cases
        appraise = appraise or self.appraise
        decision = decide(
            self._rulebook, track.tallies, self._selected, cases, appraise, self._turnout
        )
        lap("measure")
        outcome = Outcome(
            decision=decision,
            model=track.model.cid,
            model_root=track.model.tree.root,
            histories=None,
            score=None,
        )
        return outcome, replace(track, tallies=decision.tallies)

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        return [0] * len(scales)
