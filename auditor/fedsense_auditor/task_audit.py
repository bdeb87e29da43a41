"""An audit from end to end. It takes nothing on trust but the chain that it is given."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from fedsense.errors import UnreachableError
from fedsense.privacy.terms import beyond_audit
from fedsense.topologies import topology_of
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain, Receipt
from fedsense_auditor.checks import NEED_THE_KEY, NEED_THE_SPEC, Check
from fedsense_auditor.fetcher import open_fetcher
from fedsense_auditor.history import History, LiveState, history_faults, read_history
from fedsense_auditor.receipt_checks import expect_issued, receipt_faults
from fedsense_auditor.results import Audit, AuditNotes, RoundSummary, reaching_stores
from fedsense_auditor.round_audit import RoundChecker
from fedsense_auditor.spec_checks import read_rules
from fedsense_chain.content import ContentStore
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import Settlement, Status, TaskState

# Is told how many rounds are done, and of how many.
OnRound = Callable[[int, int], None]

_BEYOND_ANY_AUDIT = (
    "Whether the coordinator refused anyone a receipt, or left anyone who was online off a roster.",
    "Whether participants are independent of the operator, and their readings and row counts true.",
    "Whether the reference data is a fair sample, and what the reward token is worth.",
)


@reaching_stores()
def audit(
    ledger: Ledger,
    store: ContentStore,
    task: int,
    *,
    key: SealingKey | None = None,
    receipts: Sequence[Receipt] = (),
    seen: Sequence[str] = (),
    on_round: OnRound | None = None,
    on_history: Callable[[History, LiveState], None] | None = None,
) -> Audit:
    """Makes the public checks, and with the task's `key` all of them.

    `receipts` are any that participants hold, and `seen` is the `heads` of an earlier audit.
    Whatever is wrong with the record is a finding. Only a wrong argument, or a store that is out
    of reach before anything is found, raises.
    """
    notes = AuditNotes()
    _check_contract(ledger, notes)
    if notes.findings:
        return abandoned(notes, "another contract's word means nothing", task, ledger.domain)
    history, live = read_history(ledger, task)
    if on_history is not None:
        on_history(history, live)
    return examine(history, live, live.past_dispute, store, notes, key, receipts, seen, on_round)


def examine(
    history: History,
    live: LiveState | None,
    expired: Collection[int],
    store: ContentStore,
    notes: AuditNotes,
    key: SealingKey | None,
    receipts: Sequence[Receipt],
    seen: Sequence[str],
    on_round: OnRound | None,
    afterwards: Callable[[], None] = lambda: None,
) -> Audit:
    """The `expired` rounds are those whose updates nobody is bound to have kept."""
    expect_issued(history, receipts)
    heads = history.heads()
    with notes.making(Check.HISTORY, None):
        for number, message in history_faults(history, heads, seen):
            notes.fail(Check.HISTORY, number, message)
    with notes.making(Check.PROMISES, None):
        for number, message in receipt_faults(history, live, receipts):
            notes.fail(Check.PROMISES, number, message)
    if live is not None:
        _note_what_is_under_way(live.state, notes)
    if key is None:
        notes.skip(NEED_THE_KEY, None, "measurements and models are replayed only with the key")
    try:
        name, finished = _check_rounds(history, live, expired, store, notes, key, on_round), True
    except (UnreachableError, RpcError) as error:
        if not notes.findings:
            raise
        # Or a coordinator could hide what was found by failing on its next object.
        name, finished = None, False
        notes.skip([Check.TERMS, *NEED_THE_SPEC], None, f"could not check the rest: {error}")
    afterwards()
    return Audit(
        ok=not notes.findings,
        task=history.task,
        name=name,
        domain=history.domain,
        full=key is not None,
        rounds=len(history.settlements),
        head=history.head,
        heads=tuple(heads),
        checks=notes.results(),
        findings=tuple(sorted(notes.findings, key=lambda each: (each.round or 0, each.number))),
        not_checked=(*notes.omissions(), *notes.limits, *_limits(history, bool(seen))),
        history=tuple(_summary(each, notes) for each in history.settlements),
        finished=finished,
    )


def abandoned(
    notes: AuditNotes, why: str, task: int | None = None, domain: Domain | None = None
) -> Audit:
    """The answer when a finding leaves nothing to examine."""
    failed = {finding.number for finding in notes.findings}
    notes.skip([check for check in Check if check.number not in failed], None, why)
    return Audit(
        ok=False,
        task=task,
        name=None,
        domain=domain,
        full=False,
        rounds=0,
        head=None,
        heads=(),
        checks=notes.results(),
        findings=tuple(notes.findings),
        not_checked=tuple(notes.omissions()),
        history=(),
    )


def _check_contract(ledger: Ledger, notes: AuditNotes) -> None:
    if not ledger.code_is_ours():
        with suppress(RevertError):
            ledger.task_count()  # An address without any code is a mistake in the arguments.
        notes.fail(Check.CONTRACT, None, f"the code at {ledger.address} is not this fedsense's")
        return
    with notes.making(Check.CONTRACT, None):
        if (is_ours := ledger.creation_is_ours()) is None:
            notes.skip([Check.CONTRACT], None, "how it was deployed, as this node lacks that block")
        elif not is_ours:
            notes.fail(Check.CONTRACT, None, "it was deployed by other code, which set its state")


def _check_rounds(
    history: History,
    live: LiveState | None,
    expired: Collection[int],
    store: ContentStore,
    notes: AuditNotes,
    key: SealingKey | None,
    on_round: OnRound | None,
) -> str | None:
    """Returns the task's name, if its spec can be read."""
    with open_fetcher(store, notes) as fetcher:
        rules = read_rules(history, fetcher, notes)
        if rules is None:
            notes.skip(NEED_THE_SPEC, None, "the spec cannot be read")
            return None
        notes.limits += topology_of(rules[0]).notices.unprovable
        notes.limits += beyond_audit(rules[0].settings)
        for number in RoundChecker(history, live, rules, fetcher, notes).check_each(key, expired):
            if on_round is not None:
                on_round(number, len(history.settlements))
    return " ".join(rules[0].settings.name.split())


def _note_what_is_under_way(state: TaskState, notes: AuditNotes) -> None:
    if state.recorded:
        why = f"{state.recorded} entries are recorded and paid, but have no report yet"
        notes.skip([Check.SETTLEMENT], state.round, why)
    if state.noticed_at and state.status == Status.RUNNING:
        notes.skip([Check.PROMISES], state.round, "the coordinator is under notice to settle it")
    if state.open_challenges:
        notes.skip([Check.PROMISES], None, "a challenge of a sum is still open")


def _limits(history: History, compared: bool) -> list[str]:
    limits = ["Receipts that were not shown to this audit: only their holders know of them."]
    if not any(settlement.outcome.last for settlement in history.settlements):
        limits.append(f"Round {len(history.settlements) + 1} and later, which are not settled.")
    if not compared:
        limits.append("Whether the chain was rewritten before now: no earlier head was at hand.")
    return [*limits, *_BEYOND_ANY_AUDIT]


def _summary(settlement: Settlement, notes: AuditNotes) -> RoundSummary:
    entries = settlement.entries
    return RoundSummary(
        round=settlement.round,
        void=settlement.outcome.void,
        updates=len(entries),
        weighted=sum(any(entry.weights) for entry in entries),
        paid=sum(entry.pay for entry in entries),
        report=settlement.outcome.report,
        removed=notes.removed.get(settlement.round, ()),
    )
