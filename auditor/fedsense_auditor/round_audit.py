"""Goes through a task's rounds in order, with checks 3 to 11, 13 and 14.

Each round starts from what the one before recorded, right or wrong, so a fault is found once.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.rules.checks import MethodState
from fedsense.spec.published import Spec
from fedsense.topologies import model_file_bytes
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SealingKey
from fedsense.wire.model import Model
from fedsense_auditor import report_checks
from fedsense_auditor.checks import NEED_THE_KEY, NEED_THE_REPORT, Check
from fedsense_auditor.fetcher import Fetcher, PendingObject
from fedsense_auditor.history import History, LiveState
from fedsense_auditor.public_audit import PublicChecker
from fedsense_auditor.results import AuditNotes
from fedsense_auditor.spec_checks import terms_faults
from fedsense_auditor.upload_fetcher import LARGEST_SEALED_BYTES, PendingUploads, UploadFetcher
from fedsense_chain.records import Settlement

if TYPE_CHECKING:
    from fedsense_auditor.replay import Replayer


@dataclass(frozen=True, eq=False)
class _RoundStart:
    """What a round starts from. None stands for what could not be read."""

    previous: str
    model_root: str
    model: Model | None
    public_state: Mapping[str, MethodState] | None
    sealed_private_state: bytes | None = None
    private_state_is_lost: bool = False


class _PendingRound(NamedTuple):
    """A round whose objects are on their way."""

    number: int
    settlement: Settlement
    model: PendingObject
    report: PendingObject
    uploads: PendingUploads


class RoundChecker:
    def __init__(
        self,
        history: History,
        live: LiveState | None,
        rules: tuple[Spec, Methods],
        fetcher: Fetcher,
        notes: AuditNotes,
    ) -> None:
        self._history, self._fetcher, self._notes = history, fetcher, notes
        self._spec, self._methods = rules
        self._public = PublicChecker(history, live, rules, notes)
        self._replayer: Replayer | None = None

    def check_each(self, key: SealingKey | None, expired: Collection[int]) -> Iterator[int]:
        """Yields the number of each round once it is checked, while the next is being fetched."""
        start = self._begin(key)
        full, settlements = self._replayer is not None, self._history.settlements
        upload_fetcher = UploadFetcher(self._methods, self._fetcher, self._notes, expired, full)
        rounds = (self._prefetch(upload_fetcher, *each) for each in enumerate(settlements, start=1))
        for current, _ in pairwise(chain(rounds, [None])):
            assert current is not None
            with closing(current.uploads.buffer):
                start = self._check(upload_fetcher, current, start)
            yield current.number

    def _begin(self, key: SealingKey | None) -> _RoundStart:
        spec, terms = self._spec, self._history.terms
        if key is not None and key.public_key != spec.task_key:
            raise BadInputError(f"that is not the key of task {self._history.task}")
        model = self._model(self._prefetch_model(terms.model, None), Check.TERMS, None)
        self._notes.make(Check.TERMS, None, terms_faults(spec, terms, model))
        reference = None
        if spec.reference is not None:
            reference = self._fetcher.get(
                "the reference data", spec.reference, LARGEST_SEALED_BYTES, None
            )
        if spec.shared is not None:
            self._fetcher.get("the shared examples", spec.shared, LIMITS.reference_bytes, None)
        if key is not None:
            self._prepare_replay(key, reference)
        return _RoundStart(terms.spec, terms.model_root, model, {})

    def _prefetch(
        self, upload_fetcher: UploadFetcher, number: int, settlement: Settlement
    ) -> _PendingRound:
        outcome = settlement.outcome
        model = self._prefetch_model(outcome.model, number)
        report = self._fetcher.prefetch("the report", outcome.report, LARGEST_REPORT_BYTES, number)
        return _PendingRound(
            number, settlement, model, report, upload_fetcher.prefetch(number, settlement)
        )

    def _prefetch_model(self, cid: str, number: int | None) -> PendingObject:
        return self._fetcher.prefetch("the model", cid, model_file_bytes(self._spec), number)

    def _check(
        self, upload_fetcher: UploadFetcher, pending: _PendingRound, start: _RoundStart
    ) -> _RoundStart:
        number, settlement = pending.number, pending.settlement
        notes, outcome = self._notes, settlement.outcome
        model = self._model(pending.model, Check.SETTLEMENT, number)
        if model is not None:
            notes.make(Check.SETTLEMENT, number, report_checks.model_faults(model, settlement))
        report = self._report(pending, start)
        uploads = upload_fetcher.collect(pending.uploads, report)
        if report is None:
            keyed = NEED_THE_KEY if self._replayer else ()
            notes.skip([*NEED_THE_REPORT, *keyed], number, "the report cannot be read")
            return _RoundStart(outcome.report, outcome.model_root, model, None)

        self._public.check(number, report, settlement, start.model_root, start.public_state)
        if start.public_state is not None and report.failure is None:
            self._public.check_public_uploads(number, report, uploads, start.public_state)
        sealed = None
        if report.sealed_histories is not None:
            subject = "the filter's private state"
            sealed = self._fetcher.get(
                subject, report.sealed_histories, LARGEST_SEALED_BYTES, number
            )
        lost = report.sealed_histories is not None and sealed is None
        public_state = report.outcome.decision.tallies
        end = _RoundStart(outcome.report, outcome.model_root, model, public_state, sealed, lost)
        if self._replayer is not None:
            self._replay(self._replayer, number, report, uploads, start, end)
        return end

    def _prepare_replay(self, key: SealingKey, sealed: bytes | None) -> None:
        from fedsense_auditor.edge_replay import EdgeReplayer
        from fedsense_auditor.replay import Replayer

        # Edges are the only ones who judge updates before the coordinator has them.
        replayer = Replayer if self._methods.uploads.direct else EdgeReplayer
        if sealed is not None or self._spec.reference is None:
            with self._notes.making(Check.MEASUREMENTS, None):
                self._replayer = replayer(self._methods, key, sealed, self._notes)
        if self._replayer is None:
            self._notes.skip(NEED_THE_KEY, None, "the reference data cannot be read")

    def _model(self, fetched: PendingObject, check: Check, number: int | None) -> Model | None:
        if (content := fetched()) is not None:
            with self._notes.making(check, number):
                return Model.from_bytes(content, self._spec.sizes)
        self._notes.skip([check], number, "the model's root, as the model cannot be read")
        return None

    def _report(self, pending: _PendingRound, start: _RoundStart) -> Report | None:
        if (content := pending.report()) is None:
            self._notes.skip([Check.REPORTS], pending.number, "the report cannot be read")
            return None
        with self._notes.making(Check.REPORTS, pending.number):
            report = Report.parse(content, "the report")
            faults = report_checks.report_faults(
                report, content, pending.settlement, start.previous
            )
            self._notes.make(Check.REPORTS, pending.number, faults)
            return report
        return None

    def _replay(
        self,
        replayer: "Replayer",
        number: int,
        report: Report,
        sealed: UploadBuffer,
        start: _RoundStart,
        end: _RoundStart,
    ) -> None:
        uploads = report.uploads
        if start.model is None or start.public_state is None or start.private_state_is_lost:
            self._notes.skip(NEED_THE_KEY, number, "what the round started from cannot be read")
            return
        if not sealed.keys() >= set(self._methods.uploads.objects(uploads)):
            self._notes.skip(NEED_THE_KEY, number, "an update is unavailable, or not on the chain")
            return
        with self._notes.making(Check.MEASUREMENTS, number):
            before = replayer.open_state(
                start.model, start.public_state, start.sealed_private_state
            )
            if report.failure is not None:
                replayer.check_failure(number, report, before, sealed)
                return
            contributions = self._methods.uploads.open(uploads, sealed.__getitem__, replayer.key)
            replayer.check_uploads(number, report, before, sealed)
            sealed.close()
            replayer.check(
                number, report, before, contributions, end.model, end.sealed_private_state
            )
            return
        self._notes.skip([Check.AGGREGATE], number, "the round cannot be measured again")
