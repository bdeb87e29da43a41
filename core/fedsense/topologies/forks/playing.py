"""A round that forks: sort the updates into tracks, and play an ordinary round on each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np

from fedsense.round.contributions import Contribution
from fedsense.round.judging import Appraiser
from fedsense.round.measuring import screen
from fedsense.round.playing import Round, Track
from fedsense.round.report import Outcome
from fedsense.round.rulebook import Rulebook
from fedsense.rules.bearings import take_bearings
from fedsense.rules.integers import ONE
from fedsense.rules.trials import Trier, try_here
from fedsense.rules.turnout import NO_TURNOUT, Turnout
from fedsense.rules.verdicts import Case, Reason
from fedsense.topologies.forks import forks_of
from fedsense.topologies.forks.judging import GROUP, MISFIT, TRACK, combined, heats
from fedsense.topologies.forks.splitting import leavers
from fedsense.training.evaluator import Evaluator
from fedsense.wire.forest import Forest, Group, Note, mark_of
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Update

# A group outlasts so many rounds in which too few choose it, since its members may be offline.
_MOST_IDLE = 2


class ForkedRound(Round):
    def __init__(
        self,
        rulebook: Rulebook,
        track: Track,
        selected: Sequence[str],
        contributions: Sequence[Contribution],
        reference: Evaluator | None,
        trier: Trier = try_here,
        turnout: Turnout = NO_TURNOUT,
    ) -> None:
        self._forks, self._rulebook, self._before = forks_of(rulebook), rulebook, track
        self._forest = Forest.of(track.model)
        self._histories = _by_group(track.histories, len(self._forest.groups))
        self._notes: dict[str, Note] = {}
        given = [self._read(each) for each in sorted(contributions, key=lambda each: each.name)]
        if not self._forest.merged:
            for group in range(len(self._forest.groups)):
                self._fork(group, [it for it in given if self._notes[it.name].group == group])

        forest = self._forest
        self._tracks = {name: forest.track_of(note.group) for name, note in self._notes.items()}
        self._rounds = {
            number: Round(
                heat.rulebook,
                Track(forest.model_of(number), track.tallies, self._histories[number]),
                heat.selected,
                [each for each in given if self._tracks[each.name] == number],
                reference,
                trier,
                turnout,
            )
            for number, heat in heats(rulebook, selected, self._tracks).items()
        }

    def measure(self) -> list[Case]:
        return [self._labelled(case) for each in self._rounds.values() for case in each.measure()]

    def play(
        self,
        cases: Sequence[Case] | None = None,
        appraise: Appraiser | None = None,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> tuple[Outcome, Track]:
        cases = self.measure() if cases is None else cases
        played = {
            number: each.play([it for it in cases if self._tracks[it.name] == number], appraise)
            for number, each in self._rounds.items()
        }
        lap("measure")
        before = self._before
        decision = combined(before.tallies, {at: it.decision for at, (it, _) in played.items()})
        after = before
        if not decision.void:
            after = self._grown({at: track for at, (_, track) in played.items()})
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
        update, given = contribution.update, self._before.model
        self._notes[contribution.name] = Note(0, 0, b"")
        if isinstance(update, Reason) or given.annex is None:
            return contribution
        note = Note.on(update)
        if note.mark != mark_of(given) or note.group >= len(self._forest.groups):
            return replace(contribution, update=Reason.WRONG_BASE)
        self._notes[contribution.name] = note
        return contribution

    def _fork(self, parent: int, contributions: Sequence[Contribution]) -> None:
        """Each population that it finds goes on from a copy of the parent's model."""
        forks, model = self._forks, self._forest.groups[parent].model
        if len(self._forest.groups) >= forks.most_groups:
            return
        screened = {each.name: screen(self._rulebook, model, each) for each in contributions}
        sound = {name: it for name, it in screened.items() if isinstance(it, Update)}
        if len(names := list(sound)) < 2 * forks.min_members:
            return
        weights = [update.sections[WEIGHTS].values for update in sound.values()]
        cosines = take_bearings(names, weights, model.sections[WEIGHTS], {}).pairs
        while len(groups := self._forest.groups) < forks.most_groups:
            misfits = [self._notes[name].misfit for name in names]
            leaving = leavers(cosines, misfits, forks.min_members, forks.gap_percent * ONE // 100)
            if not leaving:
                return
            for at in leaving:
                self._notes[names[at]] = self._notes[names[at]]._replace(group=len(groups))
            self._forest = replace(self._forest, groups=[*groups, Group(model)])
            self._histories.append(dict(self._histories[parent]))
            staying = np.delete(np.arange(len(names)), leaving)
            names, cosines = [names[at] for at in staying], cosines[np.ix_(staying, staying)]

    def _labelled(self, case: Case) -> Case:
        note = self._notes[case.name]
        figures = {GROUP: note.group, TRACK: self._tracks[case.name], MISFIT: note.misfit}
        exact = case.measurement.exact | figures
        return case.model_copy(
            update={"measurement": case.measurement.model_copy(update={"exact": exact})}
        )

    def _grown(self, tracks: Mapping[int, Track]) -> Track:
        forest, forks = self._forest, self._forks
        chosen = Counter(note.group for note in self._notes.values())
        groups: list[Group] = []
        histories: Tensors = {}
        for number, (model, idle) in enumerate(forest.groups):
            # A group's own model stays as it is from the round in which the group merges.
            if number in tracks and number >= forest.merged:
                model = tracks[number].model
            idle = 0 if chosen[number] >= forks.min_members else idle + 1
            if idle > _MOST_IDLE and number and not forest.merged:
                continue
            kept = tracks[number].histories if number in tracks else self._histories[number]
            histories |= {f"{len(groups)}/{name}": values for name, values in kept.items()}
            groups.append(Group(model, idle))
        counted = forest.rounds + 1
        merged = forks.merged_after(counted, self._rulebook.settings.rounds, len(groups))
        return Track(Forest(tracks[0].model, groups, counted, merged).packed(), {}, histories)


def _by_group(histories: Tensors, groups: int) -> list[Tensors]:
    apart: list[Tensors] = [{} for _ in range(groups)]
    for key, values in histories.items():
        group, _, name = key.partition("/")
        apart[int(group)][name] = values
    return apart
