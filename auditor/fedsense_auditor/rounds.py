"""Checks 3 to 11, 13 and 14: the spec, and then each round in turn.

Each round starts from what the one before recorded, right or wrong, so a fault is found once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.round.rulebook import Rulebook
from fedsense.rules.checks import Tally
from fedsense.rules.stopping import Plateau
from fedsense.spec.published import Spec
from fedsense.topologies import model_file_bytes
from fedsense.wire.model import Model
from fedsense.wire.sealing import SEAL_BYTES, SealingKey
from fedsense_auditor import public
from fedsense_auditor.checks import NEED_THE_KEY, NEED_THE_REPORT, Check
from fedsense_auditor.edges import EdgeObjects
from fedsense_auditor.history import History, Live
from fedsense_auditor.results import Notes
from fedsense_auditor.rosters import Rosters
from fedsense_auditor.shelf import Order, Shelf
from fedsense_auditor.turnout import turnout_faults
from fedsense_chain.records import Settlement
from fedsense_chain.translation import terms_for

if TYPE_CHECKING:
    from fedsense_auditor.replay import Replayer

_LARGEST_SEALED_BYTES = LIMITS.reference_bytes + SEAL_BYTES


@dataclass(frozen=True, eq=False)
class _Start:
    """What a round starts from. None stands for what could not be read."""

    previous: str
    model_root: str
    model: Model | None
    tallies: Mapping[str, Tally] | None
    sealed_histories: bytes | None = None
    histories_are_lost: bool = False


class _Ordered(NamedTuple):
    """A round whose objects are on their way."""

    number: int
    settlement: Settlement
    model: Order
    report: Order
    updates: list[Order]


def read_rules(history: History, shelf: Shelf, notes: Notes) -> tuple[Spec, Rulebook] | None:
    content = shelf.get("the spec", history.terms.spec, LIMITS.document_bytes, None)
    if content is None:
        notes.skip([Check.TERMS], None, "the spec cannot be read")
        return None
    with notes.making(Check.TERMS, None):
        spec = Spec.parse(content, "the spec")
        if not spec.is_spelled_by(content):
            message = "the spec is not canonical JSON, so readers could disagree on what it says"
            notes.fail(Check.TERMS, None, message)
        LIMITS.enforce("parameters", sum(spec.sizes.values()), "the spec's model")
        rulebook = Rulebook(spec)
        LIMITS.enforce("data_bytes", rulebook.upload_bytes, "an update of this task")
        return spec, rulebook
    return None


class RoundChecker:
    def __init__(
        self,
        history: History,
        live: Live | None,
        rules: tuple[Spec, Rulebook],
        shelf: Shelf,
        notes: Notes,
    ) -> None:
        self._history, self._shelf, self._notes = history, shelf, notes
        self._spec, self._rulebook = rules
        self._rosters = Rosters(history, live, self._spec, notes)
        self._replayer: Replayer | None = None
        self._edges = EdgeObjects(self._rulebook, shelf, notes)
        self._plateau = Plateau(self._spec.settings.stopping)
        self._past_dispute = live.past_dispute if live else frozenset()

    def check_each(self, key: SealingKey | None) -> Iterator[int]:
        """Yields the number of each round once it is checked, while the next is being fetched."""
        start = self._begin(key)
        orders = (self._order(*each) for each in enumerate(self._history.settlements, start=1))
        for current, _ in pairwise(chain(orders, [None])):
            assert current is not None
            start = self._check(current, start)
            yield current.number

    def _begin(self, key: SealingKey | None) -> _Start:
        spec, terms = self._spec, self._history.terms
        if key is not None and key.public_key != spec.task_key:
            raise BadInputError(f"that is not the key of task {self._history.task}")
        model = self._model(self._order_model(terms.model, None), Check.TERMS, None)
        self._notes.make(Check.TERMS, None, self._terms_faults(model))
        reference = None
        if spec.reference is not None:
            reference = self._shelf.get(
                "the reference data", spec.reference, _LARGEST_SEALED_BYTES, None
            )
        if spec.shared is not None:
            self._shelf.get("the shared examples", spec.shared, LIMITS.reference_bytes, None)
        if key is not None:
            self._open_reference(key, reference)
        return _Start(terms.spec, terms.model_root, model, {})

    def _order(self, number: int, settlement: Settlement) -> _Ordered:
        shelf, outcome, keep = self._shelf, settlement.outcome, self._replayer is not None
        keep |= not self._rulebook.topology.seals_uploads
        model = self._order_model(outcome.model, number)
        report = shelf.order("the report", outcome.report, LARGEST_REPORT_BYTES, number)
        size, expired = self._rulebook.upload_bytes, number in self._past_dispute
        updates = [
            shelf.order(
                f"the update of {each.author}",
                each.update,
                size,
                number,
                keep=keep,
                expired=expired,
            )
            for each in (entry.submission for entry in settlement.entries)
            if self._rulebook.intake.takes_uploads
        ]
        return _Ordered(number, settlement, model, report, updates)

    def _order_model(self, cid: str, number: int | None) -> Order:
        return self._shelf.order("the model", cid, model_file_bytes(self._spec), number)

    def _check(self, ordered: _Ordered, start: _Start) -> _Start:
        number, settlement = ordered.number, ordered.settlement
        notes, outcome = self._notes, settlement.outcome
        model = self._model(ordered.model, Check.SETTLEMENT, number)
        if model is not None:
            notes.make(Check.SETTLEMENT, number, public.model_faults(model, settlement))
        report = self._report(ordered, start)
        uploads = self._uploads(ordered)
        if report is None:
            keyed = NEED_THE_KEY if self._replayer else ()
            notes.skip([*NEED_THE_REPORT, *keyed], number, "the report cannot be read")
            return _Start(outcome.report, outcome.model_root, model, None)

        self._check_in_public(number, report, settlement, start)
        full, expired = self._replayer is not None, number in self._past_dispute
        uploads |= self._edges.fetch(number, report, full=full, expired=expired)
        if start.tallies is not None:
            self._check_open_uploads(number, report, uploads, start.tallies)
        sealed = None
        if report.sealed_histories is not None:
            subject = "the filter's histories"
            sealed = self._shelf.get(
                subject, report.sealed_histories, _LARGEST_SEALED_BYTES, number
            )
        lost = report.sealed_histories is not None and sealed is None
        tallies = report.outcome.decision.tallies
        end = _Start(outcome.report, outcome.model_root, model, tallies, sealed, lost)
        if self._replayer is not None:
            self._replay(self._replayer, number, report, uploads, start, end)
        return end

    def _terms_faults(self, model: Model | None) -> Iterator[str]:
        spec, terms = self._spec, self._history.terms
        root = terms.model_root if model is None else model.tree.root
        promised = terms_for(spec, terms.spec, root, terms.operator, terms.coordinator)
        for field, held in terms:
            due = getattr(promised, field)
            if held < due if field == "bond" else held != due:
                yield f"the chain has {field} {held}, where the spec implies {due}"
        if spec.has_reference != (spec.reference is not None):
            yield "the spec contradicts itself on having reference data"

    def _open_reference(self, key: SealingKey, sealed: bytes | None) -> None:
        from fedsense_auditor.edge_replay import EdgeReplayer
        from fedsense_auditor.replay import Replayer

        replayer = Replayer if self._rulebook.intake.takes_uploads else EdgeReplayer
        if sealed is not None or self._spec.reference is None:
            with self._notes.making(Check.MEASUREMENTS, None):
                self._replayer = replayer(self._rulebook, key, sealed, self._notes)
        if self._replayer is None:
            self._notes.skip(NEED_THE_KEY, None, "the reference data cannot be read")

    def _model(self, order: Order, check: Check, number: int | None) -> Model | None:
        if (content := order()) is not None:
            with self._notes.making(check, number):
                return Model.from_bytes(content, self._spec.sizes)
        self._notes.skip([check], number, "the model's root, as the model cannot be read")
        return None

    def _report(self, ordered: _Ordered, start: _Start) -> Report | None:
        if (content := ordered.report()) is None:
            self._notes.skip([Check.REPORTS], ordered.number, "the report cannot be read")
            return None
        with self._notes.making(Check.REPORTS, ordered.number):
            report = Report.parse(content, "the report")
            faults = public.report_faults(report, content, ordered.settlement, start.previous)
            self._notes.make(Check.REPORTS, ordered.number, faults)
            return report
        return None

    def _uploads(self, ordered: _Ordered) -> dict[str, bytes]:
        """By CID. Without the key, updates are only shown to be available."""
        cids = (entry.submission.update for entry in ordered.settlement.entries)
        # Taken off the list, so that sealed copies are freed once they are opened.
        fetched = ((cid, ordered.updates.pop(0)()) for cid in cids if ordered.updates)
        return {cid: sealed for cid, sealed in fetched if sealed is not None}

    def _check_open_uploads(
        self,
        number: int,
        report: Report,
        uploads: Mapping[str, bytes],
        tallies: Mapping[str, Tally],
    ) -> None:
        rulebook, notes = self._rulebook, self._notes
        with notes.making(Check.VERDICTS, number):
            try:
                cases = rulebook.topology.public_cases(
                    rulebook, report.uploads, uploads.__getitem__, tallies
                )
            except KeyError:
                notes.skip([Check.VERDICTS], number, "an upload is unavailable")
            else:
                notes.make(Check.VERDICTS, number, public.misreadings(report, cases))

    def _check_in_public(
        self, number: int, report: Report, settlement: Settlement, start: _Start
    ) -> None:
        notes, rulebook, history = self._notes, self._rulebook, self._history
        signatures = public.signature_faults(
            report, settlement, history.domain, history.terms.coordinator, start.model_root
        )
        notes.make(Check.SIGNATURES, number, signatures)
        notes.make(Check.SIGNATURES, number, rulebook.intake.faults(report, history.domain))
        self._rosters.check(number, report.roster)
        notes.make(Check.SELECTION, number, turnout_faults(rulebook, report, history.domain))
        notes.make(Check.SETTLEMENT, number, public.settlement_faults(report, settlement))
        notes.make(Check.SETTLEMENT, number, self._ending_faults(report, settlement))
        if start.tallies is None:
            ruled = [Check.SELECTION, Check.VERDICTS, Check.PAYMENTS]
            notes.skip(ruled, number, "the report before cannot be read")
            return
        notes.make(
            Check.SELECTION, number, public.selection_faults(rulebook, report, start.tallies)
        )
        recorded = report.outcome.decision
        with notes.making(Check.VERDICTS, number):
            expected = public.decide_again(rulebook, report, start.tallies)
            notes.make(Check.VERDICTS, number, public.verdict_faults(recorded, expected))
            notes.make(Check.PAYMENTS, number, public.payment_faults(recorded, expected))
            return
        notes.skip([Check.PAYMENTS], number, "the verdicts cannot be replayed")

    def _ending_faults(self, report: Report, settlement: Settlement) -> Iterator[str]:
        """An operator may stop a task at any time, so only going on can be a fault."""
        was_reached = self._plateau.is_reached
        if not report.outcome.decision.void:
            self._plateau.hear(report.outcome.score)
        if self._plateau.is_reached and not (was_reached or settlement.outcome.last):
            yield "by the rule for stopping early this round is the last, and the task went on"

    def _replay(
        self,
        replayer: "Replayer",
        number: int,
        report: Report,
        sealed: dict[str, bytes],
        start: _Start,
        end: _Start,
    ) -> None:
        uploads = report.uploads
        if start.model is None or start.tallies is None or start.histories_are_lost:
            self._notes.skip(NEED_THE_KEY, number, "what the round started from cannot be read")
            return
        if not sealed.keys() >= set(self._rulebook.intake.objects(uploads)):
            self._notes.skip(NEED_THE_KEY, number, "an update is unavailable, or not on the chain")
            return
        with self._notes.making(Check.MEASUREMENTS, number):
            before = replayer.track(start.model, start.tallies, start.sealed_histories)
            contributions = self._rulebook.intake.open(uploads, sealed.__getitem__, replayer.key)
            replayer.check_uploads(number, report, before, sealed)
            sealed.clear()
            replayer.check(number, report, before, contributions, end.model, end.sealed_histories)
            return
        self._notes.skip([Check.AGGREGATE], number, "the round cannot be measured again")
