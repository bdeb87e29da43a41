"""Checks 6 to 11 on each round, given its report. They take no key."""

from collections.abc import Iterator, Mapping

from fedsense.round.methods import Methods
from fedsense.round.report import Report
from fedsense.rules.checks import MethodState
from fedsense.rules.early_stopping import Plateau
from fedsense.spec.published import Spec
from fedsense_auditor import report_checks
from fedsense_auditor.checks import Check
from fedsense_auditor.declaration_checks import (
    participation_faults,
    stale_declaration_faults,
    timing_faults,
)
from fedsense_auditor.history import History, LiveState
from fedsense_auditor.results import AuditNotes
from fedsense_auditor.roster_checks import Rosters
from fedsense_chain.records import Settlement


class PublicChecker:
    def __init__(
        self,
        history: History,
        live: LiveState | None,
        rules: tuple[Spec, Methods],
        notes: AuditNotes,
    ) -> None:
        spec, self._methods = rules
        self._history, self._notes = history, notes
        self._rosters = Rosters(history, live, spec, notes)
        self._plateau = Plateau(spec.settings.stopping)
        self._serials: dict[str, int] = {}

    def check(
        self,
        number: int,
        report: Report,
        settlement: Settlement,
        base_root: str,
        public_state: Mapping[str, MethodState] | None,
    ) -> None:
        notes, methods, history = self._notes, self._methods, self._history
        signatures = report_checks.signature_faults(
            report, settlement, history.domain, history.terms.coordinator, base_root
        )
        notes.make(Check.SIGNATURES, number, signatures)
        notes.make(Check.SIGNATURES, number, methods.uploads.faults(report, history.domain))
        self._rosters.check(number, report.roster)
        notes.removed[number] = report.removed
        notes.make(Check.SELECTION, number, participation_faults(methods, report, history.domain))
        notes.make(Check.SELECTION, number, stale_declaration_faults(report, self._serials))
        notes.make(Check.SELECTION, number, timing_faults(methods, report))
        notes.make(Check.SETTLEMENT, number, report_checks.settlement_faults(report, settlement))
        notes.make(Check.SETTLEMENT, number, self._ending_faults(report, settlement))
        if report.failure is not None:
            notes.make(Check.SETTLEMENT, number, self._unjudged_faults(number, settlement))
            why = f"the coordinator says that the rules failed, by {report.failure[:200]!r}"
            notes.skip([Check.VERDICTS], number, f"nobody was judged, as {why}")
        if public_state is None:
            ruled = [Check.SELECTION, Check.VERDICTS, Check.PAYMENTS]
            notes.skip(ruled, number, "the report before cannot be read")
            return
        notes.make(
            Check.SELECTION, number, report_checks.selection_faults(methods, report, public_state)
        )
        recorded = report.outcome.decision
        with notes.making(Check.VERDICTS, number):
            expected = report_checks.replayed_decision(methods, report, public_state)
            notes.make(Check.VERDICTS, number, report_checks.verdict_faults(recorded, expected))
            notes.make(Check.PAYMENTS, number, report_checks.payment_faults(recorded, expected))
            return
        notes.skip([Check.PAYMENTS], number, "the verdicts cannot be replayed")

    def check_public_uploads(
        self,
        number: int,
        report: Report,
        uploads: Mapping[str, bytes],
        public_state: Mapping[str, MethodState],
    ) -> None:
        methods, notes = self._methods, self._notes
        with notes.making(Check.VERDICTS, number):
            try:
                measured = methods.uploads.public_measurements(
                    report.uploads, uploads.__getitem__, public_state
                )
            except KeyError:
                notes.skip([Check.VERDICTS], number, "an upload is unavailable")
            else:
                notes.make(
                    Check.VERDICTS,
                    number,
                    report_checks.public_measurement_faults(report, measured),
                )

    def _unjudged_faults(self, number: int, settlement: Settlement) -> Iterator[str]:
        before, outcome = self._history.before(number), settlement.outcome
        if (outcome.model, outcome.model_root) != (before.model, before.model_root):
            yield "the round was not judged, and yet the model changed"
        if not outcome.last:
            yield "the round was not judged, and yet the task went on"

    def _ending_faults(self, report: Report, settlement: Settlement) -> Iterator[str]:
        """An operator may stop a task at any time, so only going on can be a fault."""
        was_reached = self._plateau.is_reached
        if not report.outcome.decision.void:
            self._plateau.observe(report.outcome.score)
        if self._plateau.is_reached and not (was_reached or settlement.outcome.last):
            yield "by the rule for stopping early this round is the last, and the task went on"
