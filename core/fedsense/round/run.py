"""The transition from one round's state to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Self

from fedsense.round.contribution import Contribution
from fedsense.round.judge import Appraiser, Decision, decide
from fedsense.round.methods import Methods
from fedsense.round.report import Outcome
from fedsense.rules.aggregation import Sum, step
from fedsense.rules.checks import Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, to_millionths
from fedsense.rules.participation import NO_PARTICIPATION, Participation
from fedsense.rules.validation_losses import LossEvaluator, evaluate_locally
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.training.evaluator import Evaluator
from fedsense.wire.encryption import HISTORIES_PURPOSE, SealingKey, seal
from fedsense.wire.model import Model
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors
from fedsense.wire.update import Update

HISTORIES_FORMAT = "fedsense-histories/1"


@dataclass(frozen=True, eq=False)
class ServerState:
    """A model, and all that the rules remember of the rounds that made it."""

    model: Model
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    histories: Tensors = field(default_factory=dict)

    @classmethod
    def opened(
        cls, model: Model, tallies: Mapping[str, Tally], sealed: bytes | None, key: SealingKey
    ) -> Self:
        if sealed is None:
            return cls(model, tallies)
        packed = key.open(sealed, HISTORIES_PURPOSE)
        return cls(model, tallies, unpack_tensors(packed, HISTORIES_FORMAT))

    @cached_property
    def packed_histories(self) -> bytes | None:
        return pack_tensors(self.histories, HISTORIES_FORMAT) if self.histories else None

    def sealed_histories(self, task_key: str) -> bytes | None:
        return self.packed_histories and seal(self.packed_histories, task_key, HISTORIES_PURPOSE)


class Round:
    """A closed round. Making one screens its contributions; `play` does the rest."""

    def __init__(
        self,
        methods: Methods,
        track: ServerState,
        selected: Sequence[str],
        contributions: Sequence[Contribution],
        reference: Evaluator | None,
        loss_evaluator: LossEvaluator = evaluate_locally,
        participation: Participation = NO_PARTICIPATION,
    ) -> None:
        self._methods, self._track, self._selected = methods, track, selected
        self._reference, self._loss_evaluator, self._participation = (
            reference,
            loss_evaluator,
            participation,
        )
        self._take_in(sorted(contributions, key=lambda contribution: contribution.name))

    def _take_in(self, contributions: Sequence[Contribution]) -> None:
        """They are in order of name. A topology's own round overrides this, not the constructor."""
        methods, track, self._contributions = self._methods, self._track, contributions
        self._curator = methods.regime.curator(methods, track.tallies)
        screened = {it.name: self._curator.screen(track.model, it) for it in self._contributions}
        self._faults = {name: it for name, it in screened.items() if isinstance(it, Reason)}
        self._updates = {name: it for name, it in screened.items() if isinstance(it, Update)}
        self._context = RoundContext(
            base=track.model,
            names=list(self._updates),
            updates=list(self._updates.values()),
            reference=self._reference,
            histories=dict(track.histories),
            first_layer=lambda: methods.first_layer,
            class_layer=lambda: methods.class_layer,
            loss_evaluator=self._loss_evaluator,
        )

    def measure(self) -> list[MeasuredUpdate]:
        """Call once: checks add the round to their histories."""
        return self._curator.measure(self._context, self._contributions, self._faults)

    def play(
        self,
        cases: Sequence[MeasuredUpdate] | None = None,
        appraise: Appraiser | None = None,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> tuple[Outcome, ServerState]:
        """An auditor compares `measure` and `appraise` with the record, and passes the record's."""
        cases = self.measure() if cases is None else cases
        decision = decide(
            self._methods,
            self._track.tallies,
            self._selected,
            cases,
            appraise or self.appraise,
            self._participation,
        )
        lap("measure")
        track = self._track if decision.void else self._stepped(decision)
        histories = track.packed_histories
        outcome = Outcome(
            decision=decision,
            model=track.model.cid,
            model_root=track.model.tree.root,
            histories=sha256(histories).hexdigest() if histories else None,
            score=self._score(track.model),
        )
        lap("sum")
        return outcome, track

    def appraise(self, scales: Mapping[str, int]) -> list[int]:
        updates = [self._updates[name] for name in scales]
        accepted = replace(self._context, names=list(scales), updates=updates)
        worth = self._methods.payout.appraise(accepted, [scale / ONE for scale in scales.values()])
        return [to_millionths(value) for value in worth]

    def _stepped(self, decision: Decision) -> ServerState:
        accepted = [verdict for verdict in decision.verdicts if verdict.accepted]
        model = step(self._track.model, self._sum(accepted)) if accepted else self._track.model
        remembered = self._methods.intake.remembered(self._context.histories)
        return ServerState(model, decision.tallies, remembered)

    def _score(self, model: Model) -> int | None:
        return to_millionths(self._reference.score(model.floats)) if self._reference else None

    def _sum(self, accepted: Sequence[Verdict]) -> Sum:
        named = {each.name: each for each in self._contributions}
        terms = [term for each in accepted for term in named[each.name].terms(each.weights)]
        return self._curator.sum(terms)
