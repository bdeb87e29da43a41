"""An edge's part of a round: the usual stages, as far as the sum."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedsense.round.aggregate import sum_updates
from fedsense.round.contribution import Contribution
from fedsense.round.measure import appraise, measure
from fedsense.round.methods import Methods
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.aggregation import Sum
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate, Verdict
from fedsense.topologies.edges.judge import judge_at_edge, with_worth

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator


class EdgeResult(NamedTuple):
    verdicts: tuple[Verdict, ...]
    total: Sum
    # With the edge's own private state, as the round leaves it.
    state: ServerState
    measured: list[MeasuredUpdate]


def run_at_edge(
    methods: Methods,
    state: ServerState,
    contributions: Sequence[Contribution],
    reference: "Evaluator | None",
    recorded: Sequence[MeasuredUpdate] | None = None,
) -> EdgeResult:
    """An audit passes the edge's own measurements as `recorded`, as it does to `run_round`."""
    measured = measure(methods, state, RoundInputs(Participation(), contributions, reference))
    updates = measured.updates if recorded is None else recorded
    judgement = judge_at_edge(methods, state.public, updates)
    verdicts = with_worth(judgement.verdicts, appraise(methods, measured, judgement.scales))
    if judgement.accepted:
        total = sum_updates(methods, state, measured.contributions, judgement.accepted)
    else:
        total = Sum({name: np.zeros(size, np.int64) for name, size in state.model.sizes.items()})
    after = ServerState(state.model, state.public, measured.private_state)
    return EdgeResult(verdicts, total, after, list(measured.updates))
