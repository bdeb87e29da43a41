"""Whatever is lost, a task's money comes out of the contract."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest
from sqlalchemy import delete

from fedsense.api import TaskStatus
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import Signer
from fedsense_chain import disputes
from fedsense_client import Platform
from fedsense_ops.services.process import eventually
from fedsense_participant.agent import Agent, EventKind
from fedsense_participant.receipts import ReceiptBook
from fedsense_platform.db.tables import ObjectCopy
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds import actions
from fedsense_platform.rounds.inputs import reference_of
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.rounds.phases.reported import note_halt
from tests.platform.served import offer_of, published, served
from tests.platform.steps import (
    complete_round,
    earnings,
    full_audit,
    joined_task,
    pass_window,
    problems,
    send_updates,
    stop,
)


def lose(backend, cids, copies_too=True):
    if copies_too:
        with backend.db.writing() as session:
            session.execute(delete(ObjectCopy).where(ObjectCopy.cid.in_(cids)))
    backend.ipfs.unpin(set(cids))
    backend.ipfs.collect_garbage()
    backend.report.cache_clear()
    reference_of.cache_clear()
    backend.objects._recent.clear()


@pytest.mark.parametrize("lost", ["histories", "update", "model", "report", "reference"])
def test_a_lost_object_is_named_and_stop_pays_the_open_round(backend, lost):
    # A model of its own, so that no other task shares an object with it.
    task, participants = joined_task(
        backend, rounds=5, defence={}, model={"hidden": [4 + len(lost)]}
    )
    complete_round(backend, task, participants)
    receipts, now = send_updates(backend, task, participants), backend.task(task.id)
    cid = {
        "histories": backend.report(now.head).sealed_histories,
        "update": receipts[1].submission.update,
        "model": now.model,
        "report": now.head,
        "reference": backend.spec(task.id).reference,
    }[lost]
    lose(backend, [cid])
    before = earnings(backend, task, participants)

    advance(backend, task.id)
    assert cid in backend.task(task.id).note
    [named] = [each for each in problems(backend.settings)["objects"] if cid in each.message]
    assert f"fedsense task stop {task.id}" in named.mend
    stop(backend, task)

    assert backend.task(task.id).status == TaskStatus.STOPPED
    assert earnings(backend, task, participants) == [each + 100 * TOKEN // 3 for each in before]
    assert backend.ledger.task(task.id).escrow == 0
    assert not any(each.number == 12 for each in full_audit(backend, task, receipts).findings)


@pytest.mark.parametrize("with_the_status", [False, True])
def test_an_agent_misses_a_round_whose_model_is_lost_and_stays(backend, tmp_path, with_the_status):
    task, [participant] = published(backend, 1, min_updates=1, model={"hidden": [1]})
    lose(backend, [task.model])
    missed = SimpleQueue()

    def hear(event):
        if event.kind == EventKind.MISSED:
            missed.put(event.detail)

    with served(backend) as url, ThreadPoolExecutor(1) as pool:
        offer, book = offer_of(backend, task), ReceiptBook(tmp_path, backend.domain)
        agent = Agent(Platform(url), offer, participant.signer, participant.learner, book, hear)
        agent._uploader._downloads._was_wanted = with_the_status
        ended = pool.submit(agent.run)
        assert eventually(lambda: advance(backend, task.id) or not missed.empty(), 30)
        assert task.model in missed.get()
        stop(backend, task)
        assert ended.result(30) == TaskStatus.STOPPED


def test_a_task_stops_between_rounds_with_all_of_ipfs_lost(new_backend):
    backend = new_backend()
    task, participants = joined_task(backend, rounds=5, model={"hidden": [3]})
    complete_round(backend, task, participants)
    now = backend.task(task.id)
    lose(backend, [now.head, now.model, backend.spec(task.id).reference])
    lose(backend, [task.spec], copies_too=False)
    backend.spec.cache_clear()

    stop(backend, task)
    assert backend.task(task.id).status == TaskStatus.STOPPED
    assert backend.ledger.task(task.id).escrow == 0


def test_what_the_database_still_has_is_put_back(new_backend):
    backend = new_backend()
    task, participants = joined_task(backend, model={"hidden": [2]})
    receipts = complete_round(backend, task, participants)
    lose(backend, [receipts[0].submission.update], copies_too=False)

    assert "fedsense reindex" in problems(backend.settings)["objects"][0].mend
    rebuild(backend)
    assert "objects" not in problems(backend.settings)
    assert full_audit(backend, task).findings == ()


def test_the_operators_key_frees_a_task_whose_platform_is_gone(backend, cli, fund, tmp_path):
    task, participants = joined_task(backend, rounds=5, dispute_window="1h")
    book = ReceiptBook(tmp_path, backend.domain)
    for receipt in send_updates(backend, task, participants)[:2]:
        book.add(receipt)
    (tmp_path / "gas").write_text((gas := Signer.generate()).secret.hex())
    fund(gas.address)
    [key] = (
        each
        for each in backend.settings.home.glob("keys/operator-*")
        if Signer(bytes.fromhex(each.read_text())).address == task.operator_address
    )
    where = ("--rpc", backend.settings.chain_url, "--contract", backend.ledger.address)
    command = ("ledger", "refund", task.id, *where, "--gas-key", tmp_path / "gas")
    assert "give its operator's key" in cli(*command).stdout
    assert cli(*command, "--key", tmp_path / "gas").status == 2

    command += ("--key", key, "--receipts", tmp_path / "receipts.jsonl", "--json")
    for _ in range(2):
        assert cli(*command).json["due_at"]
        pass_window(backend, task)
    assert cli(*command).json | {"operator": ""} == {
        "amount": (400 + 200) * TOKEN,
        "held": 0,
        "operator": "",
        "due_at": None,
    }
    assert earnings(backend, task, participants) == [50 * TOKEN, 50 * TOKEN, 0]


def test_the_relayers_key_alone_closes_a_task_at_once(new_backend, cli, tmp_path):
    backend = new_backend()
    task, participants = joined_task(backend, rounds=5)
    complete_round(backend, task, participants)
    before, book = earnings(backend, task, participants), ReceiptBook(tmp_path, backend.domain)
    first, *others = send_updates(backend, task, participants)
    for receipt in others:
        book.add(receipt)
    command = (
        *("ledger", "refund", task.id, "--close", "--receipts", tmp_path / "receipts.jsonl"),
        *("--rpc", backend.settings.chain_url, "--contract", backend.ledger.address),
        *("--gas-key", backend.settings.home / "keys/relayer", "--json"),
    )
    assert "receipt 0 of round 2 is not among these" in cli(*command).json["error"]

    book.add(first)
    assert cli(*command).json["held"] == backend.ledger.task(task.id).bond
    assert earnings(backend, task, participants) == [each + 100 * TOKEN // 3 for each in before]


def test_a_halted_task_pays_its_open_round_and_empties_itself(backend):
    task, participants = joined_task(backend, rounds=5, dispute_window="1h")
    receipts = send_updates(backend, task, participants)
    actions.pause(backend, task.id)
    disputes.give_notice(backend.relayer(), receipts[0])
    assert "notice" in problems(backend.settings)["disputes"][0].message
    pass_window(backend, task)
    disputes.abandon(backend.relayer(), task.id)
    note_halt(backend, task.id)

    advance(backend, task.id)
    pass_window(backend, task)
    advance(backend, task.id)
    state = backend.ledger.task(task.id)
    assert (state.escrow, state.bond, state.compensation) == (0, 0, 0)
    assert sum(earnings(backend, task, participants)) == 100 * TOKEN
    assert backend.task(task.id).due_at is None
