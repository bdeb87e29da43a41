"""A round that forks: sort the updates into tracks, and play an ordinary round on each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.judge import Appraiser
from fedsense.round.measure import screen
from fedsense.round.report import Outcome
from fedsense.round.run import Round, ServerState
from fedsense.rules.aggregation import Term, step
from fedsense.rules.aggregation.trimmed_mean import MiddleMean
from fedsense.rules.integers import ONE
from fedsense.rules.v1.similarity import measure_similarity
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.topologies.forks import forks_of
from fedsense.topologies.forks.delegates import lots
from fedsense.topologies.forks.judge import (
    FOUNDS,
    GROUP,
    MISFIT,
    TRACK,
    UNEXPLAINED,
    combined,
    heats,
)
from fedsense.topologies.forks.split import leavers
from fedsense.wire.cluster_models import ClusterModels, Group, Note, mark_of
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Model
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Update

# A group outlasts so many rounds in which too few choose it, since its members may be offline.
_MOST_IDLE = 2
# A new group's first step is a trimmed mean, as its founders were not each other's filter.
_FIRST_STEP = MiddleMean(trim_percent=34)


class _Party(NamedTuple):
    """Members of one track whose updates are alike, and unlike the others'."""

    track: int
    updates: dict[str, Update]


class ForkedRound(Round):
    def _take_in(self, contributions: Sequence[Contribution]) -> None:
        methods, track = self._methods, self._track
        self._forks = forks_of(methods)
        self._forest = ClusterModels.of(track.model)
        self._histories = _by_track(track.histories, len(self._forest.groups) + 1)
        self._notes: dict[str, Note] = {}
        given = [self._read(each) for each in contributions]
        forest = self._forest
        self._tracks = {who: forest.track_of(it.group, who) for who, it in self._notes.items()}
        self._parties: list[_Party] = []
        if not forest.merged:
            for home in map(forest.home_of, range(len(forest.groups))):
                self._find_parties(home, [it for it in given if self._is_home(it.name, home)])
        self._founds = {who: at for at, it in enumerate(self._parties, 1) for who in it.updates}

        self._rounds = {
            number: Round(
                heat.methods,
                ServerState(forest.model_of(number), heat.tallies, self._histories[number]),
                heat.selected,
                [each for each in given if self._tracks[each.name] == number],
                self._reference,
                self._loss_evaluator,
                self._participation,
            )
            for number, heat in heats(methods, track.tallies, self._selected, self._tracks).items()
        }

    def measure(self) -> list[MeasuredUpdate]:
        return [self._labelled(case) for each in self._rounds.values() for case in each.measure()]

    def play(
        self,
        cases: Sequence[MeasuredUpdate] | None = None,
        appraise: Appraiser | None = None,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> tuple[Outcome, ServerState]:
        cases = self.measure() if cases is None else cases
        played = {
            number: each.play([it for it in cases if self._tracks[it.name] == number], appraise)
            for number, each in self._rounds.items()
        }
        lap("measure")
        before = self._track
        decisions = {at: outcome.decision for at, (outcome, _) in played.items()}
        decision = combined(self._methods, before.tallies, decisions)
        after = before
        if not decision.void:
            after = self._grown({at: track for at, (_, track) in played.items()}, decision.verdicts)
            after = replace(after, tallies=decision.tallies)
        histories = after.packed_histories
        changes = {
            "decision": decision,
            "model": after.model.cid,
            "histories": sha256(histories).hexdigest() if histories else None,
        }
        lap("sum")
        return played[0][0].model_copy(update=changes), after

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        """The rules ask for those of one track at a time."""
        return self._rounds[self._tracks[next(iter(scales))]].appraise(scales)

    def _read(self, contribution: Contribution) -> Contribution:
        """Takes down its note. In the first round there is one model, and so no note."""
        update, given = contribution.update, self._track.model
        self._notes[contribution.name] = Note(0, 0, b"")
        if isinstance(update, Reason) or given.annex is None:
            return contribution
        note = Note.on(update)
        if note.mark != mark_of(given) or note.group >= len(self._forest.groups):
            return replace(contribution, update=Reason.WRONG_BASE)
        self._notes[contribution.name] = note
        return contribution

    def _is_home(self, who: str, track: int) -> bool:
        return self._tracks[who] == track == self._forest.home_of(self._notes[who].group)

    def _find_parties(self, track: int, contributions: Sequence[Contribution]) -> None:
        """They still play this round among the others, so that founding escapes no filter."""
        forks, model = self._forks, self._forest.model_of(track)
        room = forks.most_groups - len(self._forest.groups)
        if len(self._parties) >= room:
            return
        screened = {each.name: screen(self._methods, model, each) for each in contributions}
        sound = {name: it for name, it in screened.items() if isinstance(it, Update)}
        if len(names := list(sound)) < 2 * forks.min_members:
            return
        weights = [update.sections[WEIGHTS].values for update in sound.values()]
        cosines = measure_similarity(names, weights, model.sections[WEIGHTS], {}).pairs
        while len(self._parties) < room:
            misfits = [self._notes[name].misfit for name in names]
            leaving = leavers(cosines, misfits, forks.min_members, forks.gap_percent * ONE // 100)
            if not leaving:
                return
            self._parties.append(_Party(track, {names[at]: sound[names[at]] for at in leaving}))
            staying = np.delete(np.arange(len(names)), leaving)
            names, cosines = [names[at] for at in staying], cosines[np.ix_(staying, staying)]

    def _labelled(self, case: MeasuredUpdate) -> MeasuredUpdate:
        note = self._notes[case.name]
        figures = {GROUP: note.group, TRACK: self._tracks[case.name], MISFIT: note.misfit}
        figures[FOUNDS] = self._founds.get(case.name, 0)
        exact = case.measurement.exact | figures
        return case.model_copy(
            update={"measurement": case.measurement.model_copy(update={"exact": exact})}
        )

    def _grown(self, played: Mapping[int, ServerState], verdicts: Sequence[Verdict]) -> ServerState:
        forest, forks = self._forest, self._forks
        tracks = [
            played.get(number) or ServerState(forest.model_of(number), {}, histories)
            for number, histories in enumerate(self._histories)
        ]
        members: list[list[str]] = [[] for _ in forest.groups]
        for who, note in self._notes.items():
            if who not in self._founds:
                members[note.group].append(who)
        # Each group that goes on, with its members and its checks' histories.
        kept: list[tuple[Group, list[str], Tensors]] = []
        for number, group in enumerate(forest.groups):
            # Nobody plays a merged group's track, so its model stays as it was.
            own = tracks[number + 1 if number or forest.is_apart else 0]
            idle = 0 if len(members[number]) >= forks.min_members else group.idle + 1
            if idle <= _MOST_IDLE or not number or forest.merged:
                kept.append((Group(own.model, idle), members[number], own.histories))
        # With no merge to come there is no use for a main model beside the groups'.
        is_apart = forest.is_apart if forest.merged else len(kept) > 1 and forks.merge_percent > 0
        if not is_apart:
            kept[0] = Group(tracks[0].model), members[0], {}
        kept += [
            (Group(model, _MOST_IDLE), [], tracks[party.track].histories)
            for party in self._parties
            if (model := self._founded(party, verdicts))
        ]

        counted = forest.rounds + 1
        merged = forks.merged_after(counted, self._methods.settings.rounds, len(kept))
        groups = [group for group, _, _ in kept]
        if is_apart:
            drawn = lots([names for _, names, _ in kept], counted, forks.min_members, merged)
            groups = [group._replace(lot=lot) for group, lot in zip(groups, drawn, strict=True)]
        histories = [tracks[0].histories, *(each for _, _, each in kept)]
        return ServerState(
            ClusterModels(tracks[0].model, groups, counted, merged, is_apart).packed(),
            {},
            {f"{at}/{key}": it for at, each in enumerate(histories) for key, it in each.items()},
        )

    def _founded(self, party: _Party, verdicts: Sequence[Verdict]) -> Model | None:
        """A new group's model. It lasts one round, unless enough choose it."""
        barred = {it.name for it in verdicts if it.reason in (*UNEXPLAINED, Reason.VOID)}
        model = self._forest.model_of(party.track)
        alike = dict.fromkeys(model.sections, 1)
        terms = [Term(it, alike) for who, it in party.updates.items() if who not in barred]
        return (
            step(model, _FIRST_STEP.sum(terms)) if len(terms) >= self._forks.min_members else None
        )


def _by_track(histories: Tensors, tracks: int) -> list[Tensors]:
    apart: list[Tensors] = [{} for _ in range(tracks)]
    for key, values in histories.items():
        track, _, name = key.partition("/")
        apart[int(track)][name] = values
    return apart
