"""Checks 13 and 14: running a round again with the task's key. Only this module loads torch."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

from fedsense.errors import BadInputError
from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.report import Report, RoundResult
from fedsense.round.state import RoundInputs, ServerState
from fedsense.round.unjudged import cause_of
from fedsense.rules.checks import MethodState, error_rates
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Verdict
from fedsense.task.draft import open_reference
from fedsense.topologies import topology_of
from fedsense.wire.encryption import PRIVATE_STATE_PURPOSE, SealingKey
from fedsense.wire.model import Model
from fedsense_auditor.checks import NEED_THE_KEY, Check
from fedsense_auditor.declaration_checks import mark_faults
from fedsense_auditor.report_checks import recorded_updates
from fedsense_auditor.results import AuditNotes
from fedsense_auditor.sums import differing_chunks


class Replayer:
    def __init__(
        self, methods: Methods, key: SealingKey, sealed_reference: bytes | None, notes: AuditNotes
    ) -> None:
        self.key = key
        self._methods, self._notes = methods, notes
        self._tolerance = methods.definition.tolerance
        self._error_rates = error_rates(methods.filter.checks)
        self._reference = open_reference(methods.definition, sealed_reference, key)

    def open_state(
        self, model: Model, public_state: Mapping[str, MethodState], sealed: bytes | None
    ) -> ServerState:
        return ServerState.opened(model, public_state, sealed, self.key)

    def check_uploads(
        self, number: int, report: Report, before: ServerState, sealed: Mapping[str, bytes]
    ) -> None:
        """Checks any work that was done on the updates before the coordinator had them."""

    def check(
        self,
        number: int,
        report: Report,
        before: ServerState,
        contributions: Sequence[Contribution],
        model: Model | None,
        sealed_private_state: bytes | None,
    ) -> None:
        """Runs the round on the record's figures, and compares those with our own."""
        notes, recorded = self._notes, report.outcome
        marks = mark_faults(self._methods, report, before.public, self.key)
        notes.make(Check.MEASUREMENTS, number, marks)
        updates = recorded_updates(self._methods, report)
        result = None
        with notes.making(Check.AGGREGATE, number):
            result = self._run(report, before, contributions, updates)
        # A forged figure may break the rules. A run on our own figures still shows which it is.
        measured = (result or self._run(report, before, contributions)).measured
        notes.make(Check.MEASUREMENTS, number, self._measurement_faults(updates, measured))
        if result is None:
            return

        outcome = result.outcome
        faults = self._worth_faults(recorded.decision.verdicts, outcome.decision.verdicts)
        notes.make(Check.MEASUREMENTS, number, faults)
        if (outcome.model, outcome.model_root) != (recorded.model, recorded.model_root):
            notes.fail(Check.AGGREGATE, number, _wrong_model(result.state.model, model))
        elif not self._agrees(recorded.score, outcome.score, is_score=True):
            message = _misstated("the model's score", recorded.score, outcome.score)
            notes.fail(Check.MEASUREMENTS, number, message)
        faults = self._private_state_faults(
            outcome.histories, recorded.histories, sealed_private_state
        )
        notes.make(Check.MEASUREMENTS, number, faults)

    def check_failure(
        self, number: int, report: Report, before: ServerState, sealed: Mapping[str, bytes]
    ) -> None:
        """Checks a report's claim that the rules cannot run its round."""
        notes, contributions = self._notes, None
        try:
            contributions = self._methods.uploads.open(report.uploads, sealed.__getitem__, self.key)
            outcome = self._run(report, before, contributions).outcome
        except Exception as error:
            # A record that the rules refuse is the coordinator's own word, and so its fault.
            if contributions is None and isinstance(error, BadInputError):
                raise
            why = f"the rules give no result: they fail here too, by {cause_of(error)}"
            notes.skip(NEED_THE_KEY, number, why)
            return
        if not (outcome.decision.void and report.outcome.decision.void):
            message = "the report says that the rules failed, and here they run the round"
            notes.fail(Check.MEASUREMENTS, number, message)
        notes.skip([Check.AGGREGATE], number, "the report has no aggregate")

    def _run(
        self,
        report: Report,
        before: ServerState,
        contributions: Sequence[Contribution],
        recorded: Sequence[MeasuredUpdate] | None = None,
    ) -> RoundResult:
        inputs = RoundInputs(report.participation, contributions, self._reference, recorded)
        return topology_of(self._methods.definition).run_round(self._methods, before, inputs)

    def _worth_faults(self, recorded: Sequence[Verdict], ours: Sequence[Verdict]) -> Iterator[str]:
        stated = {verdict.name: verdict.worth for verdict in recorded}
        for each in ours:
            if each.accepted and not self._tolerance.allows(stated[each.name], each.worth):
                yield _misstated(f"the worth of {each.name}", stated[each.name], each.worth)

    def _measurement_faults(
        self, recorded: Sequence[MeasuredUpdate], measured: Sequence[MeasuredUpdate]
    ) -> Iterator[str]:
        ours = {update.name: update.measurement for update in measured}
        for update in recorded:
            stated, found = update.measurement, ours[update.name]
            if stated.fault != found.fault:
                yield _misstated(f"the fault of {update.name}", stated.fault, found.fault)
                continue
            if stated.exponents != found.exponents:
                yield _misstated(f"the scale of {update.name}", stated.exponents, found.exponents)
            for name in sorted(stated.exact.keys() | found.exact.keys()):
                pair = stated.exact.get(name), found.exact.get(name)
                if pair[0] != pair[1]:
                    yield _misstated(f"{name!r} of {update.name}", *pair)
            for name in sorted(stated.approximate.keys() | found.approximate.keys()):
                pair = stated.approximate.get(name), found.approximate.get(name)
                if not self._agrees(*pair, is_score=name in self._error_rates):
                    yield _misstated(f"{name!r} of {update.name}", *pair)

    def _private_state_faults(
        self, found: str | None, stated: str | None, sealed: bytes | None
    ) -> Iterator[str]:
        if found != stated:
            yield "what the filter remembers of earlier rounds is not what the updates give"
        elif sealed and sha256(self.key.open(sealed, PRIVATE_STATE_PURPOSE)).hexdigest() != stated:
            yield "the sealed private state is not the one whose hash is in the report"

    def _agrees(self, stated: int | None, found: int | None, *, is_score: bool) -> bool:
        """A score may move in steps, as when rounding tips an example that two labels tie for."""
        if stated is None or found is None:
            return stated == found
        if self._tolerance.allows(stated, found):
            return True
        reference = self._reference
        step = reference.kind.score_step(reference.examples) if is_score and reference else 0
        return abs(stated - found) <= ONE * step + 2


def _wrong_model(right: Model, given: Model | None) -> str:
    message = f"the updates give the model {right.cid}"
    if given is None or not (wrong := differing_chunks(right, given)):
        return f"{message}, which is not the round's"
    return (
        f"{message}. The round's differs in {len(wrong)} of its chunks, first in chunk {wrong[0]}"
    )


def _misstated(subject: str, stated: object, found: object) -> str:
    return f"{subject} is recorded as {stated}, and measures {found}"
