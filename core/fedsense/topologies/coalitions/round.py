"""A round of anchors. It judges and pays, and the model on the chain never changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fedsense.round.contribution import Contribution
from fedsense.round.judge import Decision
from fedsense.round.run import Round, ServerState
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.topologies.coalitions.witnesses import measure_anchors
from fedsense.wire.model import Model


class AnchoredRound(Round):
    def _take_in(self, contributions: Sequence[Contribution]) -> None:
        self._cases = measure_anchors(self._methods, self._track.tallies, contributions)

    def measure(self) -> list[MeasuredUpdate]:
        return self._cases

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        return [0] * len(scales)

    def _stepped(self, decision: Decision) -> ServerState:
        return replace(self._track, tallies=decision.tallies)

    def _score(self, model: Model) -> None:
        return None
