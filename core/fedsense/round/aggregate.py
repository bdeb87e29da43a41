"""Aggregate: the accepted updates, summed by their weights, move the model."""

from collections.abc import Sequence

from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.state import ServerState
from fedsense.rules.aggregation import Sum, step
from fedsense.rules.verdicts import Verdict
from fedsense.wire.model import Model


def aggregate(
    methods: Methods,
    state: ServerState,
    contributions: Sequence[Contribution],
    accepted: Sequence[Verdict],
) -> Model:
    if not accepted:
        return state.model
    return step(state.model, sum_updates(methods, state, contributions, accepted))


def sum_updates(
    methods: Methods,
    state: ServerState,
    contributions: Sequence[Contribution],
    accepted: Sequence[Verdict],
) -> Sum:
    by_name = {each.name: each for each in contributions}
    terms = [term for each in accepted for term in by_name[each.name].terms(each.weights)]
    return methods.filter.aggregator(state.public).sum(terms)
