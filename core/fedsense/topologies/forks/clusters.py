"""A forked round is an ordinary round for each cluster: those who trained the same model.

This divides the round among clusters, and combines what they decide, in integers alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fedsense.round.methods import Methods
from fedsense.round.report import Decision
from fedsense.round.run import replay_decision
from fedsense.round.state import PublicState, merge_states
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.topologies.forks.options import ForkOptions
from fedsense.wire.messages import Conduct

# The exact figures that a measurement gains. Reports call a cluster a track.
GROUP, CLUSTER, MISFIT, FOUNDS = "group", "track", "misfit", "founds"
# Being of another population explains any refusal but these.
UNEXPLAINED = (Reason.DUPLICATE, Reason.IMPLAUSIBLE, Reason.UNORIGINAL)
_OF_GROUPS = "groups/"


class ClusterRound(NamedTuple):
    methods: Methods
    public_state: PublicState
    participation: Participation


def cluster_rounds(
    options: ForkOptions,
    methods: Methods,
    public_state: PublicState,
    participation: Participation,
    clusters: Mapping[str, int],
) -> dict[int, ClusterRound]:
    """`clusters` has that of each update. They share the reward by their numbers of updates."""
    members: dict[int, list[str]] = {0: []}
    for who, cluster in sorted(clusters.items()):
        members.setdefault(cluster, []).append(who)
    # A cluster of too few has no peers to filter it, and so is void on its own.
    needed = options.min_members if len(members) > 1 else 1
    if len(clusters) < methods.min_updates:
        needed = methods.min_updates
    counted = sum(len(each) for each in members.values() if len(each) >= needed)
    rounds = {}
    for cluster, names in sorted(members.items()):
        share = methods.reward * len(names) // max(counted, 1)
        silent = [] if cluster else [who for who in participation.selected if who not in clusters]
        rounds[cluster] = ClusterRound(
            replace(methods, reward=share, min_updates=needed),
            _seen_from(cluster, methods, public_state),
            replace(participation, selected=sorted(names + silent)),
        )
    return rounds


def replay_clusters(
    options: ForkOptions,
    methods: Methods,
    public_state: PublicState,
    updates: Sequence[MeasuredUpdate],
    worth: Mapping[str, int],
    participation: Participation,
) -> Decision:
    clusters = {update.name: update.measurement.exact.get(CLUSTER, 0) for update in updates}
    rounds = cluster_rounds(options, methods, public_state, participation, clusters)
    decisions = {}
    for cluster, each in rounds.items():
        own = [update for update in updates if clusters[update.name] == cluster]
        decisions[cluster] = replay_decision(
            each.methods, each.public_state, own, worth, each.participation
        )
    return combined(methods, public_state, decisions)


def combined(methods: Methods, before: PublicState, decisions: Mapping[int, Decision]) -> Decision:
    verdicts = [
        _on_a_fork(verdict) if cluster else verdict
        for cluster, decision in decisions.items()
        for verdict in _excused(decision.verdicts)
    ]
    afters = [_seen_from(at, methods, decision.tallies) for at, decision in decisions.items()]
    return Decision(
        void=all(decision.void for decision in decisions.values()),
        verdicts=tuple(sorted(verdicts, key=lambda verdict: verdict.name)),
        tallies=merge_states(before, afters),
    )


def _seen_from(cluster: int, methods: Methods, public_state: PublicState) -> PublicState:
    """Doubts that the crowd has of a member do not follow it into its group, where the checks
    keep a state of their own. Calling this twice gives back what was given."""
    swaps = {it.name: _OF_GROUPS + it.name for it in methods.filter.checks if cluster}
    swaps |= {other: name for name, other in swaps.items()}
    return {swaps.get(name, name): own for name, own in public_state.items()}


def _excused(verdicts: Sequence[Verdict]) -> Sequence[Verdict]:
    """Where unlike populations are each other's peers, standing out is no fault."""
    figures = [it.measurement.exact for it in verdicts if not it.measurement.fault]
    if len({(each.get(GROUP), each.get(FOUNDS)) for each in figures}) < 2:
        return verdicts
    return [
        it
        if it.accepted or it.measurement.fault or it.reason in UNEXPLAINED
        else it.model_copy(update={"conduct": Conduct.NEUTRAL})
        for it in verdicts
    ]


def _on_a_fork(verdict: Verdict) -> Verdict:
    """Recorded weights are those in the main model, whose sum the contract can redo."""
    return verdict.model_copy(update={"weights": dict.fromkeys(verdict.weights, 0)})
