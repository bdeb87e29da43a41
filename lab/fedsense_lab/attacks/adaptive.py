"""An attacker that knows the default filter, and rehearses each round against it."""

from collections.abc import Mapping

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import Member
from fedsense.task.draft import Draft, reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense_lab.attacks.base import Attack, Knowledge, Vector
from fedsense_lab.drafts import with_equal_pay

_REHEARSALS = 4
_STRONGER, _WEAKER = 1.25, 0.6


class UnderThreshold(Attack):
    """Its honest update, less as many honest means as its rehearsal's filter lets through."""

    rehearse: bool = True

    def forge(self, knowledge: Knowledge) -> Vector:
        return np.asarray(knowledge.own() - 2 * knowledge.honest().mean(axis=0))


class Rehearsal:
    """Runs the task's rounds on a copy of the server's state, and even has the reference data."""

    def __init__(self, draft: Draft, rows: Mapping[str, int]) -> None:
        # Under any other filter, updates lack the evidence that the default one reads.
        defence = "default" if draft.definition.settings.defence.name == "default" else "version-1"
        self._methods = load_methods(with_equal_pay(draft, defence).definition)
        self._reference = reference_evaluator(draft.definition, draft.reference)
        self._rows = rows
        self._state = ServerState(draft.model)
        self._strengths: dict[str, float] = {}

    def strongest_accepted(
        self, base: Model, honest: Mapping[str, Floats], forged: Mapping[str, Vector]
    ) -> dict[str, Vector]:
        """Each attacker's mix of its honest and its forged change. It starts a little stronger than
        what passed last time, and backs off while it is refused."""
        strengths = {name: self._strengths.get(name, 1 / _STRONGER) * _STRONGER for name in forged}
        state = ServerState(base, self._state.public, self._state.private)
        for left in reversed(range(_REHEARSALS)):
            sent = {
                name: honest[name][WEIGHTS]
                + np.float32(strength) * (forged[name] - honest[name][WEIGHTS])
                for name, strength in strengths.items()
            }
            changes = {**honest, **{name: honest[name] | {WEIGHTS: sent[name]} for name in sent}}
            refused = self._refused(state, changes) & sent.keys()
            if not refused or not left:
                break
            for name in refused:
                self._strengths[name] = strengths[name] * _WEAKER
                # Whoever is still refused before the last rehearsal sends its honest update.
                strengths[name] = self._strengths[name] if left > 1 else 0.0
        self._strengths |= {name: strength for name, strength in strengths.items() if strength}
        return sent

    def _refused(self, state: ServerState, changes: Mapping[str, Floats]) -> set[str]:
        quantise = self._methods.codec.quantise
        contributions = [
            Contribution([Member(address=name, rows=self._rows[name])], quantise(change))
            for name, change in changes.items()
        ]
        inputs = RoundInputs(Participation(selected=list(changes)), contributions, self._reference)
        outcome, self._state, _ = run_round(self._methods, state, inputs)
        return {verdict.name for verdict in outcome.decision.verdicts if not verdict.accepted}
