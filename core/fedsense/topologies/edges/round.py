"""A round in two tiers: each edge's part of it, and the platform's."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.judge import Appraiser
from fedsense.round.run import Round, ServerState
from fedsense.rules.aggregation import Sum
from fedsense.rules.verdicts import MeasuredUpdate, Verdict
from fedsense.topologies.edges.relayed import (
    EDGE,
    EdgeSum,
    cases_of,
    factors,
    judge_at_edge,
    worth_of,
)


class EdgeResult(NamedTuple):
    verdicts: tuple[Verdict, ...]
    total: Sum
    # With the edge's histories as the round leaves them.
    track: ServerState


class EdgeRound(Round):
    """The usual round, up to the sum. Its track has the edge's own histories."""

    def relay(
        self, cases: Sequence[MeasuredUpdate] | None = None, appraise: Appraiser | None = None
    ) -> EdgeResult:
        """An auditor passes the record's figures, as for `play`."""
        methods, track = self._methods, self._track
        cases = self.measure() if cases is None else cases
        verdicts = judge_at_edge(methods, track.tallies, cases, appraise or self.appraise)
        nothing = Sum({name: np.zeros(size, np.int64) for name, size in track.model.sizes.items()})
        accepted = [verdict for verdict in verdicts if verdict.accepted]
        total = self._sum(accepted) if accepted else nothing
        return EdgeResult(
            verdicts, total, ServerState(track.model, track.tallies, self._context.histories)
        )


class CloudRound(Round):
    """Its contributions are edges' sums, and its measurements those that the edges signed."""

    def _take_in(self, contributions: Sequence[Contribution]) -> None:
        super()._take_in([])
        self._edges = [each for each in contributions if isinstance(each, EdgeSum)]

    def measure(self) -> list[MeasuredUpdate]:
        return cases_of([each.verdicts for each in self._edges])

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        worth = worth_of([each.verdicts for each in self._edges])
        return [worth[name] for name in scales]

    def _sum(self, accepted: Sequence[Verdict]) -> Sum:
        parts = (
            Sum({name: part * factor for name, part in self._totals[edge].sections.items()})
            for edge, factor in factors(accepted).items()
        )
        return reduce(Sum.__add__, parts)

    @cached_property
    def _totals(self) -> dict[int, Sum]:
        numbers = {case.name: case.measurement.exact[EDGE] for case in self.measure()}
        return {numbers[each.name]: each.total for each in self._edges}
