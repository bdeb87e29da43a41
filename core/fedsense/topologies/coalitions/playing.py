"""A round of anchors. It judges and pays, and the model on the chain never changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fedsense.round.contributions import Contribution
from fedsense.round.judging import Decision
from fedsense.round.playing import Round, Track
from fedsense.rules.verdicts import Case
from fedsense.topologies.coalitions.witnessing import measure_anchors
from fedsense.wire.model import Model


class AnchoredRound(Round):
    def _take_in(self, contributions: Sequence[Contribution]) -> None:
        self._cases = measure_anchors(self._rulebook, self._track.tallies, contributions)

    def measure(self) -> list[Case]:
        return self._cases

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        return [0] * len(scales)

    def _stepped(self, decision: Decision) -> Track:
        return replace(self._track, tallies=decision.tallies)

    def _score(self, model: Model) -> None:
        return None
