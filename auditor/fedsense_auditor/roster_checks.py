"""Check 7: the reputation that a round's selection went by."""

from collections.abc import Iterator, Mapping

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.rules.evidence import Evidence
from fedsense.rules.reputation import Roster
from fedsense.spec.published import Spec
from fedsense_auditor.checks import Check
from fedsense_auditor.history import History, LiveState
from fedsense_auditor.results import AuditNotes
from fedsense_chain.conversions import read_roster
from fedsense_chain.errors import RpcError

# More may be online than a round has places for, but a hostile roster must not cost hours.
_MOST_CANDIDATES = 100 * LIMITS.participants


class Rosters:
    """Compares rosters with the chain's past state or, failing that, with the task's own rounds."""

    def __init__(
        self, history: History, live: LiveState | None, spec: Spec, notes: AuditNotes
    ) -> None:
        self._history, self._live, self._spec, self._notes = history, live, spec, notes
        self._operator = history.terms.operator
        # The operator's evidence after `_replayed` rounds, were this its only task.
        self._own: dict[str, Evidence] = {}
        self._replayed = self._clock = 0

    def check(self, number: int, roster: Roster) -> None:
        self._notes.make(Check.REPUTATION, number, self._faults(number, roster))

    def _faults(self, number: int, roster: Roster) -> Iterator[str]:
        if roster.operator != self._operator:
            yield f"the roster is that of operator {roster.operator}"
        elif len(roster.evidence) > _MOST_CANDIDATES:
            yield f"the roster lists {len(roster.evidence):,} candidates"
        elif self._live is None:
            yield from self._against_own_rounds(number, roster, "a bundle holds no other task")
        elif not self._live.blocks[number - 1] <= roster.block < self._live.blocks[number]:
            yield f"the roster is of block {roster.block}, at which this round was not open"
        else:
            yield from self._against_chain(self._live, number, roster)

    def _against_chain(self, live: LiveState, number: int, roster: Roster) -> Iterator[str]:
        candidates = list(roster.evidence)
        try:
            held = read_roster(live.ledger, self._spec, self._operator, candidates, roster.block)
        except (RpcError, BadInputError):  # Some nodes answer as if there were no contract then.
            yield from self._against_own_rounds(number, roster, "this node keeps no past state")
        else:
            yield from _mismatches(roster.evidence, held.evidence)

    def _against_own_rounds(self, number: int, roster: Roster, why: str) -> Iterator[str]:
        self._replay_until(number)
        stated = {who: held.get(self._operator) for who, held in roster.evidence.items()}
        clocks = {evidence.clock for evidence in stated.values() if evidence}
        # An operator's clock counts the rounds of all its tasks.
        alone = clocks == {self._clock}
        if alone:
            faded = {who: self._own.get(who, Evidence()).at(self._clock) for who in stated}
            own = {who: each if each.good or each.bad else None for who, each in faded.items()}
            yield from _mismatches(stated, own)
        if not alone or self._spec.settings.trusted_operators:
            self._notes.skip([Check.REPUTATION], number, f"evidence from other tasks, as {why}")

    def _replay_until(self, number: int) -> None:
        for settlement in self._history.settlements[self._replayed : number - 1]:
            if not settlement.outcome.void:
                self._clock += 1
                for entry in settlement.entries:
                    before = self._own.get(entry.submission.author, Evidence())
                    self._own[entry.submission.author] = before.after(entry.conduct, self._clock)
        self._replayed = number - 1


def _mismatches(stated: Mapping[str, object], held: Mapping[str, object]) -> Iterator[str]:
    for who in stated:
        if stated[who] != held[who]:
            yield f"the roster gives {who} other evidence than the chain held"
