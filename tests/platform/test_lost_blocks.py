"""A chain that comes back without its last blocks."""

import pytest
from sqlalchemy import delete

from fedsense.api import TaskStatus
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import sign_claim
from fedsense_auditor.keys import KeyFile
from fedsense_platform.backend import RewoundError
from fedsense_platform.db.tables import Phase, Round, SentTransaction
from fedsense_platform.recovery.reindex import mend_chain
from fedsense_platform.rounds import actions
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import auditors, claims
from tests.platform.steps import complete_round, full_audit, joined_task, send_updates


def earned(backend, task, participants):
    accounts = backend.ledger.accounts(
        task.operator_address, [participant.address for participant in participants]
    )
    return [(each.earned, each.claimed) for each in accounts.values()]


def test_all_that_was_sent_is_sent_again_and_nothing_is_paid_twice(backend):
    ledger, rpc = backend.ledger, backend.ledger.rpc
    snapshot = rpc.call("evm_snapshot")
    task, participants = joined_task(backend, rounds=3)
    receipts = complete_round(backend, task, participants)
    rpc.call("evm_mine")  # Somebody else's block, which the next roster names.
    auditors.grant(backend, task.id, str(KeyFile.for_new_auditor().auditor))
    actions.top_up(backend, task.id, 1)
    receipts += complete_round(backend, task, participants)
    place = {"payout": participants[0].address, "operators": [task.operator_address], "nonce": 0}
    claimed = claims.relay_claim(
        backend, sign_claim(participants[0].signer, backend.domain, **place)
    )
    before = (ledger.task(task.id).head, earned(backend, task, participants))
    receipts += send_updates(backend, task, participants)
    rpc.call("evm_revert", snapshot)

    height = ledger.block_number()
    advance(backend, task.id)
    assert "the chain has lost block" in backend.task(task.id).note
    assert ledger.block_number() == height

    prepare(backend.settings)
    assert (ledger.task(task.id).head, earned(backend, task, participants)) == before
    assert ledger.balance(participants[0].address) == claimed > 0
    assert len(auditors.auditors_of(backend, task.id)) == 1
    advance(backend, task.id)
    receipts += complete_round(backend, task, participants)
    assert backend.task(task.id).status == TaskStatus.FINISHED
    paid = sum(each for each, _ in earned(backend, task, participants))
    assert paid + ledger.balance(task.operator_address) == 400 * TOKEN
    assert {each.outcome for each in full_audit(backend, task, receipts).checks} == {"pass"}


@pytest.mark.parametrize("phase", [Phase.CLOSED, Phase.REPORTED])
def test_a_settlement_that_lands_later_spoils_no_roster(backend, phase):
    ledger, rpc = backend.ledger, backend.ledger.rpc
    task, participants = joined_task(backend)
    receipts = send_updates(backend, task, participants)
    snapshot = rpc.call("evm_snapshot")
    advance(backend, task.id)
    receipts += send_updates(backend, task, participants)
    if phase == Phase.REPORTED:
        take_step(backend, task.id)
    rpc.call("evm_revert", snapshot)
    for _ in range(4):
        rpc.call("evm_mine")

    mend_chain(backend)
    advance(backend, task.id)
    assert full_audit(backend, task, receipts).findings == ()
    with backend.db.reading() as session:
        indexed = [session.get_one(Round, (task.id, n)).transactions for n in (1, 2)]
    assert indexed == [each.transactions for each in ledger.rounds(task.id)]


@pytest.mark.parametrize("others_blocks", [0, 3])
def test_a_loss_between_rounds_starts_the_resend(backend, monkeypatch, others_blocks):
    rpc, queued = backend.ledger.rpc, []
    monkeypatch.setattr(backend.signals, "queue_resend", lambda: queued.append(True))
    task, participants = joined_task(backend)
    send_updates(backend, task, participants)
    actions.pause(backend, task.id)
    snapshot = rpc.call("evm_snapshot")
    advance(backend, task.id)
    rpc.call("evm_revert", snapshot)
    for _ in range(others_blocks):
        rpc.call("evm_mine")

    actions.resume(backend, task.id)
    advance(backend, task.id)
    assert "the chain has lost block" in backend.task(task.id).note
    assert queued
    mend_chain(backend)
    complete_round(backend, task, participants)
    assert backend.task(task.id).status == TaskStatus.FINISHED


def test_nothing_is_paid_while_the_chain_lacks_what_cannot_be_sent_again(new_backend):
    backend = new_backend()
    task, participants = joined_task(backend)
    snapshot = backend.ledger.rpc.call("evm_snapshot")
    complete_round(backend, task, participants)
    with backend.db.writing() as session:
        session.execute(delete(SentTransaction))
    backend.ledger.rpc.call("evm_revert", snapshot)

    with pytest.raises(RewoundError, match=f"lost part of task {task.id}"):
        mend_chain(backend)
    with pytest.raises(RewoundError):
        backend.relayer()
