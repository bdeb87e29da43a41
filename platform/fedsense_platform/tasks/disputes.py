"""Relaying disputes and challenges for those who have no gas."""

from fedsense.api import Dispute, DisputeStage, SumChallenge
from fedsense.errors import BadInputError
from fedsense.wire.messages import Receipt
from fedsense_auditor.disputes import advance_receipt_dispute, advance_sum_challenge
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment


def relay_dispute(backend: Backend, receipt: Receipt) -> Dispute:
    backend.task(receipt.submission.task)
    if backend.deployment().was_rolled_back:
        _expect_not_undone(backend, receipt)
    return _watched(backend, advance_receipt_dispute(backend.relayer(), receipt))


def relay_challenge(backend: Backend, challenge: SumChallenge) -> Dispute:
    backend.task(challenge.task)
    return _watched(backend, advance_sum_challenge(backend.relayer(), challenge))


def _expect_not_undone(backend: Backend, receipt: Receipt) -> None:
    """The contract cannot tell a receipt from before a rollback from one that was left out."""
    submission = receipt.submission
    with backend.db.reading() as session:
        assignment = session.get(Assignment, (submission.task, submission.round, submission.author))
    if assignment is None or assignment.receipt != receipt.to_bytes():
        raise BadInputError(
            f"this platform and its chain were restored from a backup, which undid round "
            f"{submission.round} and this receipt with it. A running agent is asked for it again"
        )


def _watched(backend: Backend, dispute: Dispute) -> Dispute:
    if dispute.stage != DisputeStage.DISMISSED:
        backend.signals.queue_watch()
    return dispute
