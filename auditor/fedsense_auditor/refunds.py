"""Getting a task's money out of the contract, when its rounds are over or its coordinator is gone.

Each call takes whichever steps are due, so it is simply repeated until done. Any key with gas can
send them, and the money goes only to the operator and to those whom the task owes.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fedsense.errors import BadInputError
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Conduct, Receipt
from fedsense.wire.signatures import Signer
from fedsense_auditor.disputes import has_passed
from fedsense_chain import disputes
from fedsense_chain.errors import RevertError
from fedsense_chain.events import SumChallenged, WrongedListed
from fedsense_chain.records import Entry, Outcome, Settlement, Share, Status, TaskState
from fedsense_chain.relayer import Relayer

# After this long without a settlement, the contract needs no notice.
_LONGEST_SILENCE = 365 * 86_400
# No store holds this, so readers take the round's report for lost.
_NO_REPORT = cid_of(b"fedsense: this round was closed without a report")


class Released(NamedTuple):
    refunded: int
    state: TaskState
    # When the next step is due, by the chain's clock. None once the contract holds nothing.
    due_at: int | None


def release_funds(
    relayer: Relayer, task: int, operator: Signer | None = None, receipts: Sequence[Receipt] = ()
) -> Released:
    """The `operator`'s key gives a running task notice. Its open round's `receipts` are paid."""
    ledger = relayer.ledger
    if (state := ledger.task(task)).status == Status.RUNNING:
        if operator is not None and not state.noticed_at:
            disputes.give_operator_notice(relayer, operator, task)
        elif has_passed(ledger, _due_at(state)):
            with suppress(RevertError):  # The chain's clock is behind this machine's.
                disputes.abandon(relayer, task)
        state = ledger.task(task)
    if state.status == Status.HALTED:
        _pay_what_is_owed(relayer, task, state, receipts)
    refunded, state = relayer.refund(task), ledger.task(task)
    is_empty = not state.escrow + state.bond + state.compensation
    amount = refunded.escrow + refunded.bond if refunded else 0
    return Released(amount, state, None if is_empty else _due_at(state))


def close_task(relayer: Relayer, task: int, receipts: Sequence[Receipt]) -> None:
    """With the coordinator's key, ends a task on its open round, whose reward the receipts share.

    That frees the escrow at once. A receipt that is not among these can then take the bond.
    """
    ledger = relayer.ledger
    if (state := ledger.task(task)).status != Status.RUNNING:
        return
    held = {it.number: it.submission for it in receipts if it.submission.round == state.round}
    if missing := sorted(set(range(len(held))) - held.keys()):
        raise BadInputError(
            f"receipt {missing[0]} of round {state.round} is not among these, though a later one is"
        )
    void = len(held) < max(state.min_updates, 1) or state.completed >= state.rounds
    pay, weights = 0 if void else state.reward // len(held), (0,) * state.sections
    entries = tuple(
        Entry(submission=held[number], conduct=Conduct.NEUTRAL, pay=pay, weights=weights)
        for number in range(len(held))
    )
    before = ledger.round(task, state.round - 1)
    model = before.end.outcome.model if before else ledger.publication(task).terms.model
    outcome = Outcome(
        report=_NO_REPORT, model=model, model_root=state.model_root, void=void, last=True
    )
    relayer.settle(Settlement(task=task, round=state.round, entries=entries, outcome=outcome))


def concede_challenges(relayer: Relayer, task: int) -> None:
    """Gives up the bond to any that is overdue, since it holds a halted task's escrow too."""
    ledger = relayer.ledger
    if (state := ledger.task(task)).status == Status.HALTED and state.open_challenges:
        for made in ledger.events(SumChallenged, task=task):
            challenge = ledger.challenge(task, made.round, made.auditor)
            if challenge.open and has_passed(ledger, challenge.made_at + state.window):
                with suppress(RevertError):
                    disputes.prove_wrong_sum(relayer, made)


def _pay_what_is_owed(
    relayer: Relayer, task: int, state: TaskState, receipts: Sequence[Receipt]
) -> None:
    ledger = relayer.ledger
    for receipt in receipts:
        is_unsettled = receipt.submission.round >= state.round
        if is_unsettled and ledger.share(task, receipt.submission.author) == Share.NONE:
            with suppress(RevertError):  # Its window has closed.
                disputes.present_unsettled(relayer, receipt)
    if not has_passed(ledger, _due_at(state)):
        return
    # Any of these may be too early by the chain's clock, and is then left for the next call.
    with suppress(RevertError):
        for listed in ledger.events(WrongedListed, task=task) if ledger.task(task).wronged else ():
            if ledger.share(task, listed.participant) == Share.OWED:
                disputes.compensate(relayer, task, listed.participant)
        if ledger.task(task).compensation:
            disputes.burn_unowed(relayer, task)


def _due_at(state: TaskState) -> int:
    if state.status == Status.RUNNING:
        return (state.noticed_at or state.settled_at + _LONGEST_SILENCE) + state.window
    return max(state.settled_at, state.halted_at) + state.window
