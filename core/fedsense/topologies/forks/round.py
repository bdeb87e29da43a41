"""A round that forks: sort the updates into clusters, and run the ordinary round on each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.report import RoundResult, report
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.topologies.forks.clusters import (
    CLUSTER,
    FOUNDS,
    GROUP,
    MISFIT,
    cluster_rounds,
    combined,
)
from fedsense.topologies.forks.groups import find_founders, next_state, states_by_cluster
from fedsense.topologies.forks.options import ForkOptions
from fedsense.wire.cluster_models import ClusterModels, GroupChoice, tag_of
from fedsense.wire.model import Model

_Measured = TypeVar("_Measured", bound=MeasuredUpdate)


def run_clusters(
    options: ForkOptions, methods: Methods, state: ServerState, inputs: RoundInputs
) -> RoundResult:
    models = ClusterModels.of(state.model)
    contributions, choices = _read_choices(state.model, len(models.groups), inputs.contributions)
    clusters = {who: models.cluster_of(choice.group, who) for who, choice in choices.items()}
    # They still take part in this round among the others, so that founding escapes no filter.
    founders = find_founders(options, methods, models, choices, contributions)
    founds = {who: at for at, each in enumerate(founders, 1) for who in each.updates}
    labels = {
        who: {
            GROUP: it.group,
            CLUSTER: clusters[who],
            MISFIT: it.misfit,
            FOUNDS: founds.get(who, 0),
        }
        for who, it in choices.items()
    }

    states, decisions, measured = states_by_cluster(models, state.private), {}, []
    rounds = cluster_rounds(options, methods, state.public, inputs.participation, clusters)
    for cluster, each in rounds.items():
        own = replace(
            inputs,
            participation=each.participation,
            contributions=[it for it in contributions if clusters[it.name] == cluster],
            recorded=inputs.recorded
            and [it for it in inputs.recorded if clusters[it.name] == cluster],
        )
        result = run_round(each.methods, replace(states[cluster], public=each.public_state), own)
        decision, states[cluster] = result.outcome.decision, result.state
        verdicts = tuple(_labelled(decision.verdicts, labels))
        decisions[cluster] = decision.model_copy(update={"verdicts": verdicts})
        measured += _labelled(result.measured, labels)

    decision, after = combined(methods, state.public, decisions), state
    if not decision.void:
        stayers = {who: it.group for who, it in choices.items() if who not in founds}
        after = next_state(options, methods, models, states, stayers, founders, decision)
    return report(decision, state, after, measured, inputs.reference)


def _read_choices(
    given: Model, groups: int, contributions: Sequence[Contribution]
) -> tuple[list[Contribution], dict[str, GroupChoice]]:
    """In the first round there is one model, and so no choice."""
    read, choices = [], {}
    for each in sorted(contributions, key=lambda each: each.name):
        choices[each.name] = GroupChoice(0, 0, b"")
        if not isinstance(each.update, Reason) and given.annex is not None:
            choice = GroupChoice.on(each.update)
            if choice.tag == tag_of(given) and choice.group < groups:
                choices[each.name] = choice
            else:
                each = replace(each, update=Reason.WRONG_BASE)
        read.append(each)
    return read, choices


def _labelled(
    updates: Sequence[_Measured], labels: Mapping[str, dict[str, int]]
) -> list[_Measured]:
    return [
        it.model_copy(update={"measurement": it.measurement.with_exact(labels[it.name])})
        for it in updates
    ]
