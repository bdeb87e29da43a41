"""Advancing a dispute. Each call takes whichever step is due, so it is simply repeated until done.

Any key with gas can relay these, and what is won goes to the receipt's author or the auditor.
"""

from datetime import UTC, datetime
from time import time

from fedsense.api import Dispute, DisputeStage, SumChallenge
from fedsense.errors import BadInputError, ForbiddenError
from fedsense.wire import signatures
from fedsense.wire.amounts import format_amount
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Signer
from fedsense_auditor.receipt_checks import entry_for
from fedsense_chain import disputes
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import ChallengeKey, Fault, Share, Status, TaskState
from fedsense_chain.relayer import Relayer, sign_permit
from fedsense_chain.task_search import TaskSearch


def advance_receipt_dispute(relayer: Relayer, receipt: Receipt) -> Dispute:
    """For a receipt that was left out of its round, or whose round was never settled."""
    ledger, submission = relayer.ledger, receipt.submission
    state = ledger.task(submission.task)
    share = ledger.share(submission.task, submission.author)
    if _is_omitted(ledger, state, receipt):
        if share == Share.NONE or state.bond:
            disputes.prove_omission(relayer, receipt)
    elif state.status == Status.RUNNING and not state.noticed_at:
        disputes.give_notice(relayer, receipt)
    elif share == Share.NONE and (
        state.status == Status.HALTED or has_passed(ledger, state.noticed_at + state.window)
    ):
        disputes.present_unsettled(relayer, receipt)
    if share == Share.OWED and _compensation_is_due(ledger, state):
        disputes.compensate(relayer, submission.task, submission.author)
    dispute = receipt_dispute(ledger, receipt)
    assert dispute is not None
    return dispute


def receipt_dispute(ledger: Ledger, receipt: Receipt) -> Dispute | None:
    """Where the dispute of a receipt stands on the chain, if one has begun."""
    task, number = receipt.submission.task, receipt.submission.round
    state, share = ledger.task(task), ledger.share(task, receipt.submission.author)
    if share == Share.PAID:
        message = "Your compensation is among your earnings, and you can claim it."
        return Dispute(task=task, round=number, stage=DisputeStage.CREDITED, message=message)
    if share == Share.OWED:
        due = state.halted_at + state.window
        message = f"The fault is proven. Ask again after {moment(due)} for your compensation."
        return Dispute(
            task=task, round=number, stage=DisputeStage.PROVEN, message=message, due_at=due
        )
    if state.status == Status.RUNNING and state.noticed_at and number >= state.round:
        due = state.noticed_at + state.window
        message = f"The coordinator must settle by {moment(due)}. If it has not, ask again then."
        return Dispute(
            task=task, round=number, stage=DisputeStage.WAITING, message=message, due_at=due
        )
    if number < state.round and not _is_left_out(ledger, receipt):
        message = "The round is settled, and records this receipt."
        return Dispute(task=task, round=number, stage=DisputeStage.DISMISSED, message=message)
    return None


def sign_sum_challenge(
    ledger: Ledger, auditor: Signer, *, task: int, round: int, chunk: int
) -> SumChallenge:
    return SumChallenge(
        task=task,
        round=round,
        chunk=chunk,
        auditor=auditor.address,
        signature=signatures.sign_challenge(
            auditor, ledger.domain, task=task, round=round, chunk=chunk
        ),
        permit=sign_permit(ledger, auditor),
    )


def advance_sum_challenge(relayer: Relayer, challenge: SumChallenge) -> Dispute:
    """Makes a challenge of a round's sum or, once it has gone unanswered for a window, wins it."""
    ledger, task = relayer.ledger, challenge.task
    key = ChallengeKey(task=task, round=challenge.round, auditor=challenge.auditor)
    state, made = ledger.task(task), ledger.challenge(task, key.round, key.auditor)
    if not ledger.is_auditor(task, key.auditor):
        raise ForbiddenError(f"{key.auditor} is not a named auditor of task {task}")
    if not made.made_at:
        if relayer.needs_permit(key.auditor, state.reward):
            relayer.permit(key.auditor, challenge.permit)
        disputes.relay_challenge(relayer, key, challenge.chunk, challenge.signature)
    elif made.open and has_passed(ledger, made.made_at + state.window):
        disputes.prove_wrong_sum(relayer, key)
    dispute = sum_dispute(ledger, key)
    assert dispute is not None
    return dispute


def sum_dispute(ledger: Ledger, key: ChallengeKey) -> Dispute | None:
    """Where an auditor's challenge of a round stands on the chain, if it has made one."""
    made = ledger.challenge(key.task, key.round, key.auditor)
    if not made.made_at:
        return None
    deposit, due = f"{format_amount(made.deposit)} tokens", None
    if made.open:
        stage, due = DisputeStage.WAITING, made.made_at + ledger.task(key.task).window
        message = (
            f"Chunk {made.chunk} is challenged, for a deposit of {deposit}. The coordinator must "
            f"answer by {moment(due)}. Ask again for the outcome."
        )
    elif not any(
        (each.fault, each.round, each.prover) == (Fault.WRONG_SUM, key.round, key.auditor)
        for each in TaskSearch(ledger, key.task).faults()
    ):
        stage = DisputeStage.DISMISSED
        message = f"The contract redid chunk {made.chunk} and found it right. You lost {deposit}."
    else:
        stage = DisputeStage.CREDITED
        message = "The challenge went unanswered. You can claim your deposit and reward."
    return Dispute(task=key.task, round=key.round, stage=stage, message=message, due_at=due)


def _is_omitted(ledger: Ledger, state: TaskState, receipt: Receipt) -> bool:
    """Otherwise its round is still to be settled. Refuses a receipt that gives no cause."""
    number = receipt.submission.round
    if signatures.receipt_signer(ledger.domain, receipt) != state.coordinator:
        raise BadInputError("the receipt is not signed by the task's coordinator on this chain")
    if number >= state.round:
        return state.status == Status.FINISHED
    if not _is_left_out(ledger, receipt):
        raise BadInputError(f"round {number} records this receipt, so there is nothing to dispute")
    return True


def _is_left_out(ledger: Ledger, receipt: Receipt) -> bool:
    settled = ledger.round(receipt.submission.task, receipt.submission.round)
    return settled is None or entry_for(receipt, settled.settlement) is None


def _compensation_is_due(ledger: Ledger, state: TaskState) -> bool:
    return not state.open_challenges and has_passed(ledger, state.halted_at + state.window)


def has_passed(ledger: Ledger, due_at: int) -> bool:
    """Spares the gas of asking too early. An idle chain's last block may be long past."""
    latest = ledger.block()
    return max(latest.time if latest else 0, int(time())) > due_at


def moment(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC on the chain"
