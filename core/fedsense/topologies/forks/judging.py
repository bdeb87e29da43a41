"""A forked round's decision: the ordinary rules, once for each track. Anyone can replay this."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from fedsense.round.judging import Appraiser, Decision, decide
from fedsense.round.rulebook import Rulebook
from fedsense.rules.checks import Tally
from fedsense.rules.turnout import NO_TURNOUT, Turnout
from fedsense.rules.verdicts import Case, Verdict
from fedsense.spec.settings import TaskSettings
from fedsense.topologies.forks import forks_of
from fedsense.wire.messages import Conduct

# The exact figures that a measurement gains.
GROUP, TRACK, MISFIT = "group", "track", "misfit"


class _TrackSettings(TaskSettings):
    share: int

    @property
    def reward(self) -> int:
        return self.share


class Heat(NamedTuple):
    """The part of a round that one track plays."""

    rulebook: Rulebook
    selected: list[str]


def heats(
    rulebook: Rulebook, selected: Sequence[str], tracks: Mapping[str, int]
) -> dict[int, Heat]:
    """`tracks` has that of each update. Tracks share the reward by their numbers of updates."""
    settings = rulebook.settings
    members: dict[int, list[str]] = {0: []}
    for who, track in sorted(tracks.items()):
        members.setdefault(track, []).append(who)
    # A track of too few has no peers to filter it, and so is void on its own.
    needed = forks_of(rulebook).min_members if len(members) > 1 else 1
    if len(tracks) < settings.min_updates:
        needed = settings.min_updates
    counted = sum(len(each) for each in members.values() if len(each) >= needed)
    found = {}
    for track, names in sorted(members.items()):
        share = settings.reward * len(names) // max(counted, 1)
        own = copy(rulebook)
        fields: dict[str, Any] = dict(settings) | {"min_updates": needed, "share": share}
        own.settings = _TrackSettings.model_construct(**fields)
        silent = [] if track else [who for who in selected if who not in tracks]
        found[track] = Heat(own, sorted(names + silent))
    return found


def decide_by_track(
    rulebook: Rulebook,
    tallies: Mapping[str, Tally],
    selected: Sequence[str],
    cases: Sequence[Case],
    appraise: Appraiser,
    turnout: Turnout = NO_TURNOUT,
) -> Decision:
    tracks = {case.name: case.measurement.exact.get(TRACK, 0) for case in cases}
    decisions = {}
    for track, heat in heats(rulebook, selected, tracks).items():
        own = [case for case in cases if tracks[case.name] == track]
        decisions[track] = decide(heat.rulebook, tallies, heat.selected, own, appraise, turnout)
    return combined(tallies, decisions)


def combined(before: Mapping[str, Tally], decisions: Mapping[int, Decision]) -> Decision:
    tallies = {name: dict(tally) for name, tally in before.items()}
    for decision in decisions.values():
        for name, tally in decision.tallies.items():
            old, new = before.get(name, {}), tallies.setdefault(name, {})
            new |= {key: value for key, value in tally.items() if old.get(key) != value}
            for key in old.keys() - tally.keys():
                new.pop(key, None)
    verdicts = [
        *_on_the_main_track(decisions[0].verdicts),
        *(_on_a_fork(it) for track, each in decisions.items() if track for it in each.verdicts),
    ]
    return decisions[0].model_copy(
        update={
            "void": all(decision.void for decision in decisions.values()),
            "verdicts": tuple(sorted(verdicts, key=lambda verdict: verdict.name)),
            "tallies": tallies,
        }
    )


def _on_the_main_track(verdicts: Sequence[Verdict]) -> Sequence[Verdict]:
    """In the merge, unlike populations are each other's peers, so standing out is no fault."""
    if not any(verdict.measurement.exact.get(GROUP) for verdict in verdicts):
        return verdicts
    return [
        it
        if it.accepted or it.measurement.fault
        else it.model_copy(update={"conduct": Conduct.NEUTRAL})
        for it in verdicts
    ]


def _on_a_fork(verdict: Verdict) -> Verdict:
    """Recorded weights are those in the main model, whose sum the contract can redo."""
    return verdict.model_copy(update={"weights": dict.fromkeys(verdict.weights, 0)})
