"""Omission, and a round that is never settled."""

import pytest

from fedsense.errors import BadInputError
from fedsense.wire.signatures import sign_receipt
from fedsense_chain import disputes
from fedsense_chain.events import Burned
from fedsense_chain.pages import PAGE, PageProof, pack_pages, page_proof
from fedsense_chain.records import Fault, Status
from tests.chain.world import BOND, BURN, REWARD, WINDOW, any_cid, changed, people, refused


def submissions(receipts):
    return [receipt.submission for receipt in receipts]


def test_omission_costs_the_bond_and_pays_the_wronged_keys(world, task):
    ledger, stranger, authors = world.ledger, world.stranger, people(3)
    receipts = task.receipts(authors)
    task.settle(task.accepted(submissions(receipts[:1])))
    burned = ledger.balance(BURN)

    fault = disputes.prove_omission(stranger, receipts[1])
    assert (fault.fault, fault.round, fault.slashed) == (Fault.OMISSION, 1, BOND)
    assert disputes.prove_omission(stranger, receipts[2]).slashed == 0
    with refused("FaultsAlreadyListed"):
        disputes.prove_omission(stranger, receipts[1])
    with refused("TasksNotRunning"):
        task.run_round(authors)
    with refused("FaultsDisputesNotOver"):
        disputes.compensate(stranger, task.id, authors[1].address)

    world.wait()
    for author in authors[1:]:
        disputes.compensate(stranger, task.id, author.address)
    with refused("FaultsNothingOwed"):
        disputes.compensate(stranger, task.id, authors[1].address)
    assert [task.earned(each) for each in authors[1:]] == [BOND // 10 + BOND // 4, BOND // 4]
    assert ledger.balance(BURN) - burned == BOND * 4 // 10
    assert stranger.refund(task.id).bond == 0
    assert task.earned(stranger) == ledger.balance(stranger.address) == 0


@pytest.mark.parametrize(
    "swap", [{"update": any_cid()}, {"update_root": "11" * 32}, {"rows": 1}, {"author": None}]
)
def test_another_submission_in_the_promised_place_is_an_omission(world, task, swap):
    author, other = people(2)
    (receipt,) = task.receipts([author])
    fields = receipt.submission.model_dump(include={"update", "update_root", "rows"}) | swap
    recorded = task.submit(fields.pop("author", author) or other, **fields)
    task.settle([task.unjudged(recorded)])
    assert disputes.prove_omission(world.stranger, receipt).prover == author.address


def test_finishing_before_a_receipted_round_is_an_omission(world, task):
    receipt = task.receipt(task.submit(people(1)[0], round=2), 0)
    with refused("ReceiptsNotFinished"):
        world.stranger.transact("proveOmittedRound", receipt)
    task.stop()
    assert disputes.prove_omission(world.stranger, receipt).slashed == BOND


def test_an_omission_must_be_shown_inside_the_window(world, task):
    (receipt,) = task.receipts(people(1))
    task.stop()
    world.wait()
    assert world.stranger.refund(task.id).bond == BOND
    with refused("FaultsWindowClosed"):
        disputes.prove_omission(world.stranger, receipt)


@pytest.mark.parametrize(
    "flags", [{}, {"void": True}, {"void": True, "last": True}, {"last": True}]
)
def test_a_recorded_receipt_wins_nothing(world, task, flags):
    receipts = task.receipts(people(2))
    task.settle([task.unjudged(each) for each in submissions(receipts)], **flags)
    for receipt in receipts:
        with refused("ReceiptsRecorded"):
            disputes.prove_omission(world.stranger, receipt)
        with refused("ReceiptsRoundSettled"):
            world.stranger.transact("proveOmittedRound", receipt)
        with refused("ReceiptsRoundSettled"):
            disputes.present_unsettled(world.stranger, receipt)


def test_forged_receipts_records_and_pages_win_nothing(world, task):
    authors = people(2)
    receipt, second = task.receipts(authors)
    record = task.settle(task.accepted(submissions([receipt, second]))).event.record
    pages = pack_pages(task.settlement.entries)
    unreceipted = task.submit(authors[0], round=1, base_root=record.base_root)

    for forged in [
        changed(receipt, number=1),
        changed(receipt, submission=unreceipted),
        sign_receipt(authors[0], world.domain, unreceipted, 2),
        sign_receipt(world.coordinator, changed(world.domain, chain_id=5), unreceipted, 2),
    ]:
        with refused("WrongSigner"):
            disputes.prove_omission(world.stranger, forged)
    resigned = changed(receipt.submission, signature=unreceipted.signature)
    with refused("ReceiptsRecorded"):
        disputes.prove_omission(world.stranger, changed(receipt, submission=resigned))
    with refused("RoundsUnknownRecord"):
        world.stranger.transact(
            "proveOmission", receipt, changed(record, count=0), page_proof(pages, 0)
        )
    (other_page,) = pack_pages(task.settlement.entries[::-1])
    for proof in (page_proof([other_page], 0), PageProof(page_proof(pages, 0)[0], other_page)):
        with refused("EntriesBadProof"):
            world.stranger.transact("proveOmission", receipt, record, proof)
    assert task.state.bond == BOND


def test_a_split_settlement_is_safe_in_the_middle_and_provable_after(world, task):
    *receipts, dropped = task.receipts(people(PAGE + 2))
    settlement = task.draft(task.accepted(submissions(receipts)))
    task.begin_split(settlement)
    with pytest.raises(BadInputError, match="not settled"):
        disputes.prove_omission(world.stranger, receipts[-1])
    with refused("ReceiptsNotFinished"):
        world.stranger.transact("proveOmittedRound", receipts[-1])

    world.relayer.settle(settlement)
    for receipt in receipts[-2:]:
        with refused("ReceiptsRecorded"):
            disputes.prove_omission(world.stranger, receipt)
    assert disputes.prove_omission(world.stranger, dropped).slashed == BOND


def test_never_settling_does_not_save_the_pay(world, task):
    stranger, authors = world.stranger, people(3)
    receipts = task.receipts(authors)
    disputes.give_notice(stranger, receipts[0])
    with refused("ReceiptsAlreadyNoticed"):
        disputes.give_notice(stranger, receipts[1])
    with refused("ReceiptsNotOverdue"):
        disputes.present_unsettled(stranger, receipts[0])

    world.wait()
    for receipt in receipts[:2]:
        disputes.present_unsettled(stranger, receipt)
    with refused("FaultsAlreadyListed"):
        disputes.present_unsettled(stranger, receipts[0])
    assert stranger.refund(task.id) is None

    world.wait()
    refund = stranger.refund(task.id)
    assert (refund.escrow, refund.bond) == (task.terms.escrow - REWARD, BOND)
    with refused("FaultsWindowClosed"):
        disputes.present_unsettled(stranger, receipts[2])
    for author in authors[:2]:
        disputes.compensate(stranger, task.id, author.address)
        assert world.claim(author, [task.operator.address]) == REWARD // 2
    assert world.ledger.events(Burned, task=task.id) == []


def test_waiting_is_no_fault_and_settling_ends_a_notice(world, task):
    world.wait(5 * WINDOW)
    (receipt,) = task.receipts(people(1))
    with refused("ReceiptsNotOverdue"):
        disputes.abandon(world.stranger, task.id)
    disputes.give_notice(world.stranger, receipt)
    task.settle(task.accepted([receipt.submission]))

    world.wait()
    with refused("ReceiptsNotOverdue"):
        disputes.abandon(world.stranger, task.id)
    with refused("ReceiptsRoundSettled"):
        disputes.give_notice(world.stranger, receipt)


def test_an_operator_gets_its_funds_back_from_a_vanished_coordinator(world, task):
    with refused("WrongSigner"):
        disputes.give_operator_notice(world.stranger, people(1)[0], task.id)
    disputes.give_operator_notice(world.stranger, task.operator, task.id)
    world.wait()
    disputes.abandon(world.stranger, task.id)
    world.wait()
    world.stranger.refund(task.id)
    assert world.ledger.balance(task.operator.address) == task.terms.escrow + BOND


def test_after_a_year_of_silence_anyone_may_end_a_task(world, task):
    snapshot = world.ledger.rpc.call("evm_snapshot")
    try:
        world.wait(365 * 86400 + WINDOW + 1)
        disputes.abandon(world.stranger, task.id)
        assert task.state.status == Status.HALTED
    finally:
        world.ledger.rpc.call("evm_revert", snapshot)
