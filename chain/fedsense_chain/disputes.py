"""The three cases that the contract decides. Any key with gas can relay an accusation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fedsense.errors import BadInputError
from fedsense.wire import signing
from fedsense.wire.layout import chunks
from fedsense.wire.messages import Receipt
from fedsense.wire.model import Model
from fedsense.wire.signing import Signer
from fedsense.wire.update import Update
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
from fedsense_chain.pages import PAGE, PageProof, page_proof
from fedsense_chain.records import ChallengeKey, Entry, Status
from fedsense_chain.relayer import Relayer

# An answer is cut into transactions of about half this much gas.
_ANSWER_GAS = 12_000_000
_OPENING_GAS, _VALUE_GAS = 30_000, 160


class Opening(NamedTuple):
    leaf: bytes
    siblings: list[bytes]


class Addends(NamedTuple):
    section: int
    first: int
    end: int
    proof: PageProof
    openings: list[Opening]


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
    signature = signing.sign_notice(operator, ledger.domain, task=task, round=round)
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
    signature = signing.sign_challenge(auditor, ledger.domain, task=task, round=round, chunk=chunk)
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
    """The coordinator's answer. It loads each update with weight once. A rerun starts afresh."""
    settled = _settled(relayer, challenge.task, challenge.round)
    record, pages = settled.end.record, settled.packed_pages
    entries, index = settled.settlement.entries, challenge.chunk
    name, section, span = chunks(old.sizes)[index]
    sums = [0] * len(old.sections[name][span])

    for step in _steps(entries, section, len(sums)):
        before, openings = sums, []
        for entry in (entries[number] for number in step):
            if weight := entry.weights[section]:
                update = load_update(entry)
                values = update.sections[name].values[span]
                leaf = update.chunk_salt(index) + values.tobytes()
                openings.append(Opening(leaf, update.tree.proof(index)))
                pairs = zip(sums, values.tolist(), strict=True)
                sums = [total + weight * value for total, value in pairs]
        addends = Addends(section, step.start, step.stop, page_proof(pages, step.start), openings)
        relayer.transact("addToSum", challenge, record, before, addends, gas=_ANSWER_GAS)

    models = [
        Opening(bytes([section]) + model.sections[name][span].tobytes(), model.tree.proof(index))
        for model in (old, new)
    ]
    sent = relayer.transact("upholdSum", challenge, record, sums, *models, gas=_ANSWER_GAS)
    return sent.one(SumUpheld)


def _steps(entries: Sequence[Entry], section: int, length: int) -> list[range]:
    """Runs of entries that lie on one page and fit one transaction."""
    most = _ANSWER_GAS // 2 // (_OPENING_GAS + _VALUE_GAS * length)
    steps, first, opened = [], 0, 0
    for end, entry in enumerate(entries, start=1):
        opened += entry.weights[section] > 0
        if opened == most or end % PAGE == 0 or end == len(entries):
            steps.append(range(first, end))
            first, opened = end, 0
    return steps


def _settled(relayer: Relayer, task: int, round: int) -> SettledRound:
    if settled := relayer.ledger.round(task, round):
        return settled
    raise BadInputError(f"round {round} of task {task} is not settled")
