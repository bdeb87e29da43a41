"""Grants, audits and disputes through a running platform and its workers."""

import secrets
import time

import pytest

from fedsense.api import DisputeStage, TaskStatus
from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.task.methods import load_methods
from fedsense.wire.signatures import Signer, sign_receipt
from fedsense_auditor.disputes import advance_sum_challenge, sign_sum_challenge, sum_dispute
from fedsense_auditor.keys import KeyFile
from fedsense_chain.records import ChallengeKey
from fedsense_chain.relayer import Relayer
from fedsense_client import Platform
from fedsense_ops.operators import acting_as
from fedsense_ops.services.chain import fund
from fedsense_participant.offer import ledger_of, read_offer
from fedsense_participant.receipts import ReceiptBook
from fedsense_participant.rewards.disputes import dispute, dispute_so_far
from fedsense_participant.verification import ReceiptStatus, auditors, verify
from tests.platform.participants import task_with_participants


@pytest.fixture(scope="module")
def operator(platform):
    with acting_as(platform.settings, secrets.token_hex(4)) as client:
        yield client


@pytest.fixture(scope="module")
def finished(operator):
    """Two of its five participants try to make the sums unanswerable."""
    task, participants = task_with_participants(operator, 5)
    spoilt = [
        {"update_root": "ab" * 32},
        {"sealed": bytes(load_methods(participants[0].spec).uploads.upload_bytes)},
    ]
    receipts = [
        participant.send_update(number, **changes)
        for number in (1, 2)
        for participant, changes in zip(participants, [*spoilt, {}, {}, {}], strict=True)
    ]
    assert operator.watch(task, 1).status == TaskStatus.FINISHED
    for receipt in receipts[::3]:
        with pytest.raises(BadInputError, match="nothing to dispute"):
            operator.dispute(receipt)
    return task


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_named_auditor_replays_a_finished_task_and_the_workers_answer_its_challenges(
    platform, operator, finished, cli, tmp_path
):
    key, ledger = tmp_path / "auditor.key", ledger_of(operator)
    away = ["--url", platform.url, "--home", tmp_path, "--key", key, "--json"]
    made = cli("auditor", "new", key, "--json").json
    granted = cli("auditor", "grant", finished, made["id"], "--deposit", "--home", platform.home)
    assert (granted.status, auditors(operator, finished)) == (0, [made["address"]])

    def is_dismissed(number):
        place = ChallengeKey(task=finished, round=number, auditor=made["address"])
        return sum_dispute(ledger, place).stage == DisputeStage.DISMISSED

    # Straight to the chain, so that only the reconciler can find it.
    signer = KeyFile.read(key).signer
    fund(platform.settings.chain_url, signer.address)
    challenge = sign_sum_challenge(ledger, signer, task=finished, round=1, chunk=1)
    assert advance_sum_challenge(Relayer(ledger, signer), challenge).stage == DisputeStage.WAITING
    assert cli("audit", finished, *away).json["ok"]
    assert "sum is right" in cli("dispute", "sum", finished, 2, *away).json["error"]
    eventually(lambda: is_dismissed(1))

    operator.grant(finished, made["id"], deposit=True)
    assert cli("dispute", "sum", finished, 2, "--chunk", 0, *away).status == 0
    eventually(lambda: is_dismissed(2))
    assert ledger.task(finished).bond > 0


def test_only_the_operator_grants_and_only_the_named_challenge(platform, operator, finished):
    own = KeyFile.for_new_auditor()
    with acting_as(platform.settings, secrets.token_hex(4)) as other, pytest.raises(ForbiddenError):
        other.grant(finished, str(own.auditor))
    for wrong in ("nobody", f"{own.auditor.address}:{'0' * 64}"):
        with pytest.raises(BadInputError, match="auditor's"):
            operator.grant(finished, wrong)
    challenge = sign_sum_challenge(ledger_of(operator), own.signer, task=finished, round=1, chunk=0)
    with pytest.raises(ForbiddenError, match="not a named auditor"):
        Platform(platform.url).challenge(challenge)


def test_one_call_proves_an_omission_and_the_platform_halts_the_task(platform, operator, tmp_path):
    task, participants = task_with_participants(operator, 3, rounds=3)
    participant, offer = participants[0], read_offer(operator, task)
    book = ReceiptBook(tmp_path, offer.domain)
    extra, _ = participant.prepare(participant.base_of(1), 1, rows=7)
    receipts = [each.send_update(1) for each in participants]
    book.add(receipts[0])
    upload = participant.prepare(participant.base_of(2), 2)
    assert [
        each.fate for each in verify(participant.platform, offer, book, tmp_path / "a").receipts
    ] == [ReceiptStatus.RECORDED]
    with pytest.raises(BadInputError, match="nothing to dispute"):
        dispute(participant.platform, participant.signer, book, 1)

    # The platform gives no receipt that it will not honour, so its key signs one here.
    book.add(sign_receipt(Signer(platform.settings.relayer_secret()), offer.domain, extra, 3))
    assert (
        verify(participant.platform, offer, book, tmp_path / "b").receipts[0].fate.can_be_disputed
    )
    assert dispute_so_far(participant.platform, book, 1) is None
    assert dispute(participant.platform, participant.signer, book, 1).stage == DisputeStage.PROVEN

    eventually(lambda: operator.task(task).status == TaskStatus.HALTED)
    with pytest.raises(TooLateError):
        participant.session.submit(*upload)
    state = ledger_of(operator).task(task)
    assert (state.bond, state.escrow > 0) == (0, True)
