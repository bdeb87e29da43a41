"""Relaying disputes for those who have no gas, and taking note of a task that one has halted."""

from fedsense.api import Dispute, Stage, Status, SumChallenge
from fedsense.wire.messages import Receipt
from fedsense_auditor.disputes import press_challenge, press_receipt
from fedsense_chain.records import Status as ChainStatus
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds.settling import pin_if_reported, settle


def relay_dispute(backend: Backend, receipt: Receipt) -> Dispute:
    backend.task(receipt.submission.task)
    return _watched(backend, press_receipt(backend.relayer(), receipt))


def relay_challenge(backend: Backend, challenge: SumChallenge) -> Dispute:
    backend.task(challenge.task)
    return _watched(backend, press_challenge(backend.relayer(), challenge))


def note_halt(backend: Backend, task_id: int) -> bool:
    """Whether the contract has halted the task. If so, it takes no more updates from now on."""
    state = backend.ledger.task(task_id)
    if state.status != ChainStatus.HALTED:
        return False
    with backend.db.reading() as session:
        last = session.get(Round, (task_id, state.round - 1))
    # It reached the chain before the halt, and a crash kept it from the index.
    if last is not None and last.phase == Phase.REPORTED:
        settle(backend, last)
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.status != Status.HALTED:
            task.status, task.note = Status.HALTED, "a fault was proven to the contract"
            task.due_at = 0.0
    backend.signals.announce(task_id)
    pin_if_reported(backend, task_id, state.round)
    return True


def _watched(backend: Backend, dispute: Dispute) -> Dispute:
    if dispute.stage != Stage.DISMISSED:
        backend.signals.queue_watch()
    return dispute
