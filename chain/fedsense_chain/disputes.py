"""The three disputes that the contract decides. Any key with gas can relay an accusation."""

from collections.abc import Callable

from fedsense.errors import BadInputError
from fedsense.wire import signatures
from fedsense.wire.messages import Receipt
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer
from fedsense.wire.update import Update
from fedsense_chain.challenge_answer import ChallengeAnswer
from fedsense_chain.events import (
    Burned,
    Credited,
    FaultProven,
    NoticeGiven,
    SettledRound,
    SumChallenged,
    SumUpheld,
    WrongedListed,
)
from fedsense_chain.pages import page_proof
from fedsense_chain.records import ChallengeKey, Entry, Status
from fedsense_chain.relayer import Relayer


def prove_omission(relayer: Relayer, receipt: Receipt) -> FaultProven:
    """Show that a receipt is not in its round, or that the task finished without that round."""
    task, round = receipt.submission.task, receipt.submission.round
    state = relayer.ledger.task(task)
    if state.status == Status.FINISHED and round >= state.round:
        return relayer.transact("proveOmittedRound", receipt).one(FaultProven)
    settled = _settled(relayer, task, round)
    proof = page_proof(settled.packed_pages, receipt.number)
    return relayer.transact("proveOmission", receipt, settled.end.record, proof).one(FaultProven)


def give_notice(relayer: Relayer, receipt: Receipt) -> NoticeGiven:
    """Start the window within which the coordinator must settle the open round."""
    return relayer.transact("giveNotice", receipt).one(NoticeGiven)


def give_operator_notice(relayer: Relayer, operator: Signer, task: int) -> NoticeGiven:
    ledger = relayer.ledger
    round = ledger.task(task).round
    signature = signatures.sign_notice(operator, ledger.domain, task=task, round=round)
    return relayer.transact("giveOperatorNotice", task, signature).one(NoticeGiven)


def abandon(relayer: Relayer, task: int) -> FaultProven:
    """Halt a task whose notice has run out."""
    return relayer.transact("abandon", task).one(FaultProven)


def present_unsettled(relayer: Relayer, receipt: Receipt) -> WrongedListed:
    """Ask for a share of a round that was never settled, halting the task if need be."""
    return relayer.transact("presentUnsettled", receipt).one(WrongedListed)


def compensate(relayer: Relayer, task: int, participant: str) -> Credited:
    """A window after the halt, add a listed participant's share to the earnings it can claim."""
    return relayer.transact("compensate", task, participant).one(Credited)


def burn_unowed(relayer: Relayer, task: int) -> Burned:
    """Burn a halted task's compensation, if nobody came forward for it."""
    return relayer.transact("burnUnowed", task).one(Burned)


def challenge_sum(
    relayer: Relayer, auditor: Signer, *, task: int, round: int, chunk: int
) -> SumChallenged:
    """The auditor must hold one round's reward in tokens, as a deposit."""
    ledger = relayer.ledger
    relayer.allow(auditor, ledger.task(task).reward)
    key = ChallengeKey(task=task, round=round, auditor=auditor.address)
    signature = signatures.sign_challenge(
        auditor, ledger.domain, task=task, round=round, chunk=chunk
    )
    return relay_challenge(relayer, key, chunk, signature)


def relay_challenge(
    relayer: Relayer, key: ChallengeKey, chunk: int, signature: str
) -> SumChallenged:
    record = _settled(relayer, key.task, key.round).end.record
    return relayer.transact("challengeSum", key, chunk, record, signature).one(SumChallenged)


def prove_wrong_sum(relayer: Relayer, challenge: SumChallenged | ChallengeKey) -> FaultProven:
    """Decide a challenge that went unanswered for a window."""
    return relayer.transact("proveWrongSum", challenge).one(FaultProven)


def answer_sum(
    relayer: Relayer,
    challenge: SumChallenged,
    old: Model,
    new: Model,
    load_update: Callable[[Entry], Update],
) -> SumUpheld:
    """The coordinator's whole answer, or what an earlier attempt left of it."""
    key = ChallengeKey(task=challenge.task, round=challenge.round, auditor=challenge.auditor)
    settled = _settled(relayer, key.task, key.round)
    answer = ChallengeAnswer(key, challenge.chunk, settled, (old, new), load_update)
    return next(filter(None, answer.steps(relayer)))


def _settled(relayer: Relayer, task: int, round: int) -> SettledRound:
    if settled := relayer.ledger.round(task, round):
        return settled
    raise BadInputError(f"round {round} of task {task} is not settled")
