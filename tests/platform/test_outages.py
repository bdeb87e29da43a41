"""Deadlines, uploads and payments while the web server, IPFS or the disk is of no use."""

import shutil
import time
from types import SimpleNamespace

import pytest
from redis import RedisError
from sqlalchemy import event

from fedsense import api
from fedsense.errors import UnreachableError
from fedsense.round.select import LINKS
from fedsense.rules.integers import ONE
from fedsense.wire.signatures import sign_receipt
from fedsense_benchmarks.chaos.invariants import Observations, check_invariants
from fedsense_platform.db.accounts import token_hash
from fedsense_platform.db.tables import Member, Phase, Round
from fedsense_platform.rounds import heartbeat, inbox
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.web.app import create_app
from tests.conftest import DATABASE
from tests.platform.steps import complete_round, joined_task, model_of, send_updates

DEADLINE = 10


@pytest.fixture
def web(backend, monkeypatch):
    """A web server's heartbeat, on a clock that the test moves."""
    clock = SimpleNamespace(ahead=0)
    for name in ("time", "monotonic"):
        monkeypatch.setattr(heartbeat, name, lambda: time.time() + clock.ahead)
    monkeypatch.setattr(inbox, "time", heartbeat.time, raising=False)
    present = heartbeat.Heartbeat(backend)
    present.beat()

    def serve(seconds):
        for _ in range(seconds):
            clock.ahead += 1
            present.beat()

    return SimpleNamespace(clock=clock, heartbeat=present, serve=serve)


def awaiting_one(backend):
    """An open round that two of three have delivered to, and the upload of the third."""
    task, (*prompt, slow) = joined_task(backend, rounds=1, deadline=DEADLINE, min_updates=2)
    backend.signals.mark_online(task.id, slow.address)
    send_updates(backend, task, prompt)
    return task, slow, slow.prepare(model_of(backend, task), 1)


def first_round(backend, task):
    advance(backend, task.id)
    with backend.db.reading() as session:
        return session.get_one(Round, (task.id, 1))


def link_of(backend, task, participant):
    return backend.public_state(backend.task(task.id))[LINKS][participant.address]


def test_a_deadline_that_passes_in_an_outage_costs_nobody(backend, web):
    task, slow, upload = awaiting_one(backend)
    web.serve(2)
    before = first_round(backend, task)
    web.clock.ahead += 3600
    assert first_round(backend, task).phase == Phase.OPEN  # The worker is back first.

    web.serve(1)
    after = first_round(backend, task)
    left = before.deadline_at - before.served_at + api.LONGEST_RETRY_SECONDS
    assert after.deadline_at - after.served_at == pytest.approx(left)
    inbox.receive(backend, *upload)
    assert first_round(backend, task).phase == Phase.SETTLED
    assert link_of(backend, task, slow) == ONE


def test_without_an_outage_the_deadline_stands_and_silence_counts(backend, web):
    task, slow, _ = awaiting_one(backend)
    before = first_round(backend, task)
    web.serve(DEADLINE)

    after = first_round(backend, task)
    assert (after.phase, after.deadline_at) == (Phase.SETTLED, before.deadline_at)
    assert link_of(backend, task, slow) < ONE


def test_no_time_passes_while_the_model_or_the_database_is_out_of_reach(backend, web, monkeypatch):
    def gone():
        raise UnreachableError("IPFS is out of reach")

    task, _, upload = awaiting_one(backend)
    before = first_round(backend, task)
    with monkeypatch.context() as patch:
        patch.setattr(backend.ipfs, "ping", gone)
        with pytest.raises(UnreachableError):
            web.serve(1)
    for _ in range(DEADLINE):
        web.heartbeat.note_failure()
        web.serve(api.LONGEST_RETRY_SECONDS)

    after = first_round(backend, task)
    assert (after.phase, after.served_at) == (Phase.OPEN, before.served_at)
    inbox.receive(backend, *upload)


def test_losing_redis_in_mid_step_is_an_outage_and_not_a_fault(backend, monkeypatch):
    def gone(_):
        raise RedisError

    task, _ = joined_task(backend)
    monkeypatch.setattr(backend.signals, "online", gone)
    advance(backend, task.id)
    assert "cannot reach its queue" in backend.task(task.id).note


def test_a_full_disk_holds_the_settlement_and_says_so(backend, monkeypatch):
    task, participants = joined_task(backend, rounds=1)
    height = backend.ledger.block_number()
    with monkeypatch.context() as patch:
        own_chain = {"external": frozenset(), "chain_folder": backend.settings.home}
        patch.setattr(backend, "settings", backend.settings.model_copy(update=own_chain))
        backend.settings.chain_data.mkdir()
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        receipts = complete_round(backend, task, participants)
    assert "disk is full" in backend.task(task.id).note
    assert backend.ledger.block_number() == height

    advance(backend, task.id)
    assert check_invariants(backend, [task.id], Observations({*receipts}))["ok"]
    # The chaos run's check can fail.
    stray = sign_receipt(backend.coordinator, backend.domain, receipts[0].submission, 7)
    found = check_invariants(backend, [task.id], Observations({stray}))
    assert (found["receipts_not_settled"], found["ok"]) == (1, False)
    assert found["audit_findings"]


@pytest.mark.skipif(DATABASE != "sqlite", reason="it fills SQLite")
def test_an_update_that_finds_no_room_gets_no_receipt_until_there_is(backend, monkeypatch):
    task, (participant, *others) = joined_task(backend, rounds=1, model={"hidden": [300, 300]})
    backend.signals.mark_online(task.id, participant.address)
    send_updates(backend, task, others)
    with backend.db.writing() as session:
        session.get_one(Member, (task.id, participant.address)).session_hash = token_hash("session")
    submission, sealed = participant.prepare(model_of(backend, task), 1)
    headers = {
        "Authorization": "Bearer session",
        api.SUBMISSION_HEADER: submission.to_bytes().decode(),
    }
    monkeypatch.setattr(heartbeat.Heartbeat, "beat_for_ever", lambda _: None)
    app = create_app(backend.settings)

    def upload(most_pages):
        # SQLite fails past this size just as it does on a full disk.
        event.listen(
            app.extensions["backend"].db.engine,
            "checkout",
            lambda connection, *_: connection.execute(f"PRAGMA max_page_count={most_pages}"),
        )
        path = f"{api.PREFIX}/tasks/{task.id}/updates"
        return app.test_client().post(path, data=sealed, headers=headers)

    refused, before = upload(1), first_round(backend, task)
    app.extensions["heartbeat"].beat()
    assert (refused.status_code, before.receipts) == (503, 2)
    assert "disk is full" in refused.json["error"]
    assert first_round(backend, task).served_at == before.served_at
    assert upload(10**6).json["number"] == 2
