"""A forked round's decision: the ordinary rules, once for each track. Anyone can replay this."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from fedsense.round.judge import Appraiser, Decision, decide
from fedsense.round.methods import Methods
from fedsense.rules.checks import Tally
from fedsense.rules.participation import NO_PARTICIPATION, Participation
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.spec.settings import TaskSettings
from fedsense.topologies.forks import forks_of
from fedsense.wire.messages import Conduct

# The exact figures that a measurement gains.
GROUP, TRACK, MISFIT, FOUNDS = "group", "track", "misfit", "founds"
# Being of another population explains any refusal but these.
UNEXPLAINED = (Reason.DUPLICATE, Reason.IMPLAUSIBLE, Reason.UNORIGINAL)
_OF_GROUPS = "groups/"


class _TrackSettings(TaskSettings):
    share: int

    @property
    def reward(self) -> int:
        return self.share


class ClusterRound(NamedTuple):
    """The part of a round that one track plays."""

    methods: Methods
    selected: list[str]
    tallies: dict[str, Tally]


def heats(
    methods: Methods,
    tallies: Mapping[str, Tally],
    selected: Sequence[str],
    tracks: Mapping[str, int],
) -> dict[int, ClusterRound]:
    """`tracks` has that of each update. Tracks share the reward by their numbers of updates."""
    settings = methods.settings
    members: dict[int, list[str]] = {0: []}
    for who, track in sorted(tracks.items()):
        members.setdefault(track, []).append(who)
    # A track of too few has no peers to filter it, and so is void on its own.
    needed = forks_of(methods).min_members if len(members) > 1 else 1
    if len(tracks) < settings.min_updates:
        needed = settings.min_updates
    counted = sum(len(each) for each in members.values() if len(each) >= needed)
    found = {}
    for track, names in sorted(members.items()):
        share = settings.reward * len(names) // max(counted, 1)
        own = copy(methods)
        fields: dict[str, Any] = dict(settings) | {"min_updates": needed, "share": share}
        own.settings = _TrackSettings.model_construct(**fields)
        silent = [] if track else [who for who in selected if who not in tracks]
        found[track] = ClusterRound(
            own, sorted(names + silent), _seen_from(track, methods, tallies)
        )
    return found


def _seen_from(track: int, methods: Methods, tallies: Mapping[str, Tally]) -> dict[str, Tally]:
    """Doubts that the crowd has of a member do not follow it into its group, where the checks
    keep other tallies. Calling this twice gives back what was given."""
    swaps = {it.name: _OF_GROUPS + it.name for it in methods.checks if track}
    swaps |= {other: name for name, other in swaps.items()}
    return {swaps.get(name, name): tally for name, tally in tallies.items()}


def decide_by_track(
    methods: Methods,
    tallies: Mapping[str, Tally],
    selected: Sequence[str],
    cases: Sequence[MeasuredUpdate],
    appraise: Appraiser,
    participation: Participation = NO_PARTICIPATION,
) -> Decision:
    tracks = {case.name: case.measurement.exact.get(TRACK, 0) for case in cases}
    decisions = {}
    for track, heat in heats(methods, tallies, selected, tracks).items():
        own = [case for case in cases if tracks[case.name] == track]
        decisions[track] = decide(
            heat.methods, heat.tallies, heat.selected, own, appraise, participation
        )
    return combined(methods, tallies, decisions)


def combined(
    methods: Methods, before: Mapping[str, Tally], decisions: Mapping[int, Decision]
) -> Decision:
    tallies = {name: dict(tally) for name, tally in before.items()}
    for track, decision in decisions.items():
        for name, tally in _seen_from(track, methods, decision.tallies).items():
            old, new = before.get(name, {}), tallies.setdefault(name, {})
            new |= {key: value for key, value in tally.items() if old.get(key) != value}
            for key in old.keys() - tally.keys():
                new.pop(key, None)
    verdicts = [
        _on_a_fork(verdict) if track else verdict
        for track, decision in decisions.items()
        for verdict in _excused(decision.verdicts)
    ]
    return decisions[0].model_copy(
        update={
            "void": all(decision.void for decision in decisions.values()),
            "verdicts": tuple(sorted(verdicts, key=lambda verdict: verdict.name)),
            "tallies": tallies,
        }
    )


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
