"""What cheating costs on the chain, and what a participant's own checks tell it."""

import time
from types import SimpleNamespace

import pytest

from fedsense.api import DisputeStage
from fedsense.errors import BadInputError
from fedsense.wire.messages import Conduct
from fedsense_auditor.disputes import (
    advance_receipt_dispute,
    advance_sum_challenge,
    sign_sum_challenge,
)
from fedsense_auditor.keys import named_auditors
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import answer_sum
from fedsense_chain.events import SumChallenged
from fedsense_chain.records import Status
from fedsense_participant import verification
from fedsense_participant.receipts import ReceiptBook
from fedsense_participant.verification import ReceiptStatus, last_verification, verify_on
from tests.auditor.coordinator import Coordinator, caught, let_the_window_pass, small_draft
from tests.auditor.test_cheats import less_pay, with_verdict
from tests.chain.world import one_unit_off, refused


class Owner:
    """The last of a task's people, with the receipts that its agent would have kept."""

    def __init__(self, coordinator, folder):
        self.coordinator, self.folder = coordinator, folder
        self.address = coordinator.people[-1].address
        self.book = ReceiptBook(folder / "receipts", coordinator.world.domain)
        self.keep(coordinator.reports[0].receipts)

    def keep(self, receipts):
        [own] = [each for each in receipts if each.submission.author == self.address]
        self.book.add(own)
        return own

    def verify(self):
        c = self.coordinator
        offer = SimpleNamespace(task=c.task, spec=c.spec)
        return verify_on(c.ledger, c.store, offer, self.book, self.folder)

    def statuses(self):
        return [each.fate for each in self.verify().receipts]


@pytest.fixture
def owner(coordinator, tmp_path):
    return Owner(coordinator, tmp_path)


def test_an_omission_costs_the_bond_and_pays_the_wronged(world, coordinator, owner):
    receipts = coordinator.collect()
    own, before = owner.keep(receipts), coordinator.earned(owner.address)
    coordinator.settle(coordinator.judge(receipts[:-1]))
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.OMITTED]
    with pytest.raises(BadInputError, match="nothing to dispute"):
        advance_receipt_dispute(world.stranger, receipts[0])

    stages = [advance_receipt_dispute(world.stranger, own).stage for _ in range(2)]
    let_the_window_pass(world)
    stages += [advance_receipt_dispute(world.stranger, own).stage for _ in range(2)]

    assert stages == [
        DisputeStage.PROVEN,
        DisputeStage.PROVEN,
        DisputeStage.CREDITED,
        DisputeStage.CREDITED,
    ]
    assert (coordinator.state.status, coordinator.state.bond) == (Status.HALTED, 0)
    assert coordinator.earned(owner.address) - before == coordinator.terms.bond * 6 // 10
    assert caught(coordinator.audit(full=False)) == {("promises", 2)}


def test_never_settling_does_not_save_the_pay(
    world, coordinator, owner, monkeypatch, cli, tmp_path
):
    receipts = coordinator.collect()
    own, before = owner.keep(receipts), coordinator.state.escrow
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.PENDING]
    monkeypatch.setattr(verification, "time", lambda: time.time() + 3600)
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.OVERDUE]

    assert [advance_receipt_dispute(world.stranger, own).stage for _ in range(2)] == [
        DisputeStage.WAITING
    ] * 2
    let_the_window_pass(world)
    assert advance_receipt_dispute(world.stranger, receipts[0]).stage == DisputeStage.PROVEN
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.NEVER_SETTLED]

    # With no platform anywhere: a stranger's gas, and the chain.
    (gas := tmp_path / "gas.key").write_text(world.funded().secret.hex())
    (earner := tmp_path / "earner.key").write_text(coordinator.people[-1].secret.hex())
    [kept] = tmp_path.rglob("receipts.jsonl")
    direct = ["--rpc", world.url, "--contract", world.ledger.address, "--gas-key", gas, "--json"]
    assert "name one with --round" in cli("dispute", "receipt", kept, *direct).stderr
    assert cli("dispute", "receipt", kept, "--round", 2, *direct).json["stage"] == "proven"
    let_the_window_pass(world)
    advance_receipt_dispute(world.stranger, own)
    claimed = cli("ledger", "claim", coordinator.task, "--key", earner, *direct).json
    refunded = cli("ledger", "refund", coordinator.task, *direct).json

    reward = coordinator.terms.reward
    assert claimed["amount"] == owner.verify().receipts[0].pay + reward // 2
    assert refunded["amount"] == before - reward + coordinator.terms.bond


def test_a_wrong_sum_costs_the_bond_and_a_right_one_the_deposit(world, coordinator):
    c, own = coordinator, coordinator.name_auditor()
    world.relayer.mint(own.auditor.address, c.terms.reward)
    report = c.judge(c.collect())
    c.settle(c.with_model(report, one_unit_off(c.after.model, "weights", 500)))
    key = own.task_key(c.ledger, c.task)
    right, wrong = (read_sum(c.ledger, c.store, c.task, number, key) for number in (1, 2))
    [chunk] = wrong.wrong_chunks()
    assert right.wrong_chunks() == []
    assert f"first in chunk {chunk}" in c.audit().findings[0].message

    def advance(number):
        signed = sign_sum_challenge(c.ledger, own.signer, task=c.task, round=number, chunk=chunk)
        return advance_sum_challenge(world.stranger, signed).stage

    assert [advance(1), advance(2), advance(2)] == [DisputeStage.WAITING] * 3
    first, second = c.ledger.events(SumChallenged, task=c.task)
    answer_sum(world.relayer, first, right.old, right.new, right.update_of)
    with refused("SumsWrong"):
        answer_sum(world.relayer, second, wrong.old, wrong.new, wrong.update_of)
    let_the_window_pass(world)

    assert [advance(1), advance(2)] == [DisputeStage.DISMISSED, DisputeStage.CREDITED]
    assert (c.state.status, c.state.bond) == (Status.HALTED, 0)
    assert c.earned(own.auditor.address) == c.terms.reward + c.terms.bond // 10


def test_a_round_that_accepts_nothing_counts_and_survives_a_challenge(world, store):
    # No update can gain so much, and this filter blames nobody for that.
    c = Coordinator(
        world, store, small_draft(defence={"name": "accuracy-reputation", "threshold_percent": 100})
    )
    own, before = c.name_auditor(), c.state
    c.run_round()
    decision = c.reports[0].outcome.decision
    assert not decision.void
    assert {(each.accepted, each.conduct) for each in decision.verdicts} == {
        (False, Conduct.NEUTRAL)
    }
    assert (c.state.completed, c.state.escrow) == (1, before.escrow)
    assert c.state.model_root == before.model_root
    assert c.audit().findings == ()

    signed = sign_sum_challenge(c.ledger, own.signer, task=c.task, round=1, chunk=0)
    advance_sum_challenge(world.stranger, signed)
    [challenge] = c.ledger.events(SumChallenged, task=c.task)
    recorded = read_sum(c.ledger, c.store, c.task, 1, c.key)
    answer_sum(world.relayer, challenge, recorded.old, recorded.new, recorded.update_of)

    assert advance_sum_challenge(world.stranger, signed).stage == DisputeStage.DISMISSED
    assert c.state.bond == before.bond


def test_an_owner_is_told_of_a_false_report_and_of_a_rewritten_chain(coordinator, owner):
    rpc, before = coordinator.ledger.rpc, dict(vars(coordinator))
    assert owner.verify().alerts == []
    snapshot = rpc.call("evm_snapshot")
    owner.keep(receipts := coordinator.collect())
    report = coordinator.judge(receipts)
    coordinator.settle(report, on_chain=with_verdict(report, less_pay))
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.MISREPORTED]

    rpc.call("evm_revert", snapshot)
    vars(coordinator).update(before)
    coordinator.settle(coordinator.judge(receipts[:-1]))

    for found in (owner.verify(), owner.verify(), last_verification(owner.folder)):
        assert [anchor.round for anchor in found.rewritten] == [2]
        assert [each.fate for each in found.receipts] == [
            ReceiptStatus.RECORDED,
            ReceiptStatus.OMITTED,
        ]
        assert "rewritten" in found.alerts[0]


def blocks_searched(ledger, monkeypatch):
    """A list that gains the number of blocks in each search for events."""
    spans, call = [], ledger.rpc.call

    def counting(method, *params):
        if method == "eth_getLogs":
            spans.append(int(params[0]["toBlock"], 16) - int(params[0]["fromBlock"], 16) + 1)
        return call(method, *params)

    monkeypatch.setattr(ledger.rpc, "call", counting)
    return spans


def test_many_receipts_search_the_later_chain_once(coordinator, owner, monkeypatch):
    coordinator.run_round()
    owner.keep(coordinator.reports[-1].receipts)
    for _ in range(20):
        coordinator.ledger.rpc.call("evm_mine")
    spans = blocks_searched(coordinator.ledger, monkeypatch)

    assert owner.statuses() == [ReceiptStatus.RECORDED] * 2
    assert sum(span > 20 for span in spans) == 1


def test_auditors_are_looked_for_in_new_blocks_unless_old_ones_changed(coordinator, monkeypatch):
    ledger, task = coordinator.ledger, coordinator.task
    first = coordinator.name_auditor().auditor
    assert named_auditors(ledger, task) == [first]
    read_to, snapshot = ledger.block_number(), ledger.rpc.call("evm_snapshot")
    second = coordinator.name_auditor().auditor
    spans = blocks_searched(ledger, monkeypatch)

    assert named_auditors(ledger, task) == named_auditors(ledger, task) == [first, second]
    assert spans == [ledger.block_number() - read_to]

    ledger.rpc.call("evm_revert", snapshot)
    instead = coordinator.name_auditor().auditor
    assert named_auditors(ledger, task) == [first, instead]


def test_checking_again_costs_one_call(coordinator, owner, monkeypatch):
    first, rpc, calls = owner.verify(), coordinator.ledger.rpc, []
    call = rpc.call
    monkeypatch.setattr(rpc, "call", lambda *request: calls.append(request[0]) or call(*request))

    assert owner.verify() == first
    assert calls == ["eth_getBlockByNumber"]
