"""Relaying disputes for those who have no gas, and taking note of a task that one has halted."""

from fedsense.api import Dispute, Stage, Status, SumChallenge
from fedsense.errors import BadInputError
from fedsense.wire.messages import Receipt
from fedsense_auditor.disputes import press_challenge, press_receipt
from fedsense_chain.records import Status as ChainStatus
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.rounds.phases.reported import pin_if_reported, settle


def relay_dispute(backend: Backend, receipt: Receipt) -> Dispute:
    backend.task(receipt.submission.task)
    if backend.deployment().was_rolled_back:
        _expect_not_undone(backend, receipt)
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
            why = (
                "a round was never settled" if state.bond else "a fault was proven to the contract"
            )
            task.status, task.note, task.due_at = Status.HALTED, why, 0.0
            task.recall = task.failure = None
    backend.signals.announce(task_id)
    pin_if_reported(backend, task_id, state.round)
    return True


def _expect_not_undone(backend: Backend, receipt: Receipt) -> None:
    """The contract cannot tell a receipt from before a rollback from one that was left out."""
    submission = receipt.submission
    with backend.db.reading() as session:
        seat = session.get(Assignment, (submission.task, submission.round, submission.author))
    if seat is None or seat.receipt != receipt.to_bytes():
        raise BadInputError(
            f"this platform and its chain were restored from a backup, which undid round "
            f"{submission.round} and this receipt with it. A running agent is asked for it again"
        )


def _watched(backend: Backend, dispute: Dispute) -> Dispute:
    if dispute.stage != Stage.DISMISSED:
        backend.signals.queue_watch()
    return dispute
