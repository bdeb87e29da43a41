"""Restoring, reindexing, retention and the doctor, on a chain that outlives the home."""

import json
import shutil
from zipfile import ZipFile

import pytest
from sqlalchemy import delete, select, text, update

from fedsense.api import InvitationBatch, TaskStatus
from fedsense.errors import BadInputError, NotFoundError
from fedsense_auditor import audit_bundle, export_bundle
from fedsense_chain.errors import UnavailableError
from fedsense_node.edge.keys import edge_key
from fedsense_ops.backup.backups import back_up, restore
from fedsense_platform import retention
from fedsense_platform.backend import Backend
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Assignment, ObjectCopy, Round, StoredObject, Task
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds import actions, inbox
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import invitations
from tests.platform.steps import (
    complete_round,
    full_audit,
    joined_task,
    model_of,
    problems,
    restored,
    send_updates,
)

# The chain and the reports do not say these.
TIMES = {"opened_at", "deadline_at", "served_at", "settled_at", "due_at", "pinned_at", "stages"}
# Only a task that is running has a use for these.
PASSING = {"assured", "lost_seconds", "was_restored", "auditors"}


@pytest.fixture(scope="module")
def backup(backend, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "backup.zip"
    edge_key(backend.settings.home / "edge")
    back_up(backend.settings.home, path, backend.settings)
    return path


def index(backend):
    with backend.db.engine.connect() as connection:
        return {
            table.name: connection.execute(
                select(*(each for each in table.c if each.name not in TIMES | PASSING)).order_by(
                    *table.primary_key
                )
            ).all()
            for table in (each.__table__ for each in (Task, Round, Assignment, StoredObject))
        }


def test_an_older_database_catches_up_and_pays_nothing_twice(
    new_backend, new_database, redis_url, tmp_path
):
    old = new_backend()
    task, participants = joined_task(old, rounds=3)
    invitations.invite(old, task.id, InvitationBatch())
    old.ledger.rpc.call("evm_increaseTime", 3600)
    receipts = send_updates(old, task, participants)
    back_up(old.settings.home, tmp_path / "backup.zip", old.settings)
    advance(old, task.id)
    actions.top_up(old, task.id, 1)
    receipts += complete_round(old, task, participants) + complete_round(old, task, participants)
    lost, _ = joined_task(old)
    height = old.ledger.block_number()

    new = restored(tmp_path / "backup.zip", tmp_path / "home", redis_url, new_database())
    advance(new, task.id)
    assert (new.task(task.id).settled, new.task(task.id).rounds) == (3, 4)
    assert new.ledger.block_number() == height
    assert invitations.invite(new, task.id, InvitationBatch())[0].id == 2

    actions.resume(new, task.id)
    advance(new, task.id)
    receipts += complete_round(new, task, participants)
    accounts = new.ledger.accounts(
        task.operator_address, [participant.address for participant in participants]
    )
    assert new.task(task.id).status == TaskStatus.FINISHED
    assert sum(each.earned for each in accounts.values()) == sum(
        assignment.pay for assignment in index(new)["seats"]
    )
    assert full_audit(new, task, receipts).ok
    assert [f"task {lost.id} is this platform's" in each for each in rebuild(new).problems] == [
        True
    ]


def test_a_round_whose_objects_are_lost_is_never_opened_again(
    new_backend, new_database, redis_url, tmp_path
):
    old = new_backend()
    task, participants = joined_task(old, train={"steps": 2})
    back_up(old.settings.home, tmp_path / "backup.zip", old.settings)
    complete_round(old, task, participants)
    old.ipfs.unpin({old.task(task.id).head})
    old.ipfs.collect_garbage()

    new = restored(tmp_path / "backup.zip", tmp_path / "home", redis_url, new_database())
    for participant in participants:
        new.signals.mark_online(task.id, participant.address)
    actions.resume(new, task.id)
    advance(new, task.id)
    assert [(each.number, each.phase) for each in index(new)["rounds"]] == [(1, "settled")]
    assert old.task(task.id).head in new.task(task.id).note
    assert old.task(task.id).head in problems(new.settings)["objects"][0].message


def test_the_index_is_rebuilt_as_it_was(new_backend):
    backend = new_backend()
    task, participants = joined_task(backend, defence={})
    for _ in range(2):
        complete_round(backend, task, participants)
    before = index(backend)
    with backend.db.writing() as session:
        for table in (Assignment, Round):
            session.execute(delete(table))
        session.execute(update(Task).values(settled=0, completed=0, status=TaskStatus.WAITING))
    assert "fedsense reindex" in problems(backend.settings)["index"][0].mend
    with backend.db.writing() as session:
        for table in (ObjectCopy, StoredObject):
            session.execute(delete(table))

    for _ in range(2):
        rebuilt = rebuild(backend)
        assert (rebuilt.rounds, rebuilt.problems) == (2, [])
        assert index(backend) == before
    assert "index" not in problems(backend.settings)


def test_retention_spares_all_that_a_dispute_or_a_later_round_needs(new_backend, tmp_path):
    backend = new_backend()
    task, participants = joined_task(backend, rounds=3, deadline="30s", dispute_window="1h")
    first = [receipt.submission.update for receipt in complete_round(backend, task, participants)]
    assert retention.expired(backend, 0).updates == {}

    backend.ledger.rpc.call("evm_increaseTime", 3601)
    # One of the old updates comes again, in a round that can still be disputed.
    send_updates(backend, task, participants[1:])
    sealed, model = backend.objects.read(first[0]), model_of(backend, task)
    inbox.receive(backend, *participants[0].prepare(model, 2, sealed=sealed))
    advance(backend, task.id)
    assert retention.expired(backend, 3600).updates == {}
    old = retention.expired(backend, 0)
    assert (old.rounds, set(old.updates)) == ({task.id: [1]}, set(first[1:]))

    retention.apply_daily(backend)
    assert retention.expired(backend, 0) == old
    retention.apply_daily(Backend(Settings.remember(backend.settings.home, keep_updates="0s")))
    backend.ipfs.collect_garbage()
    with pytest.raises(UnavailableError):
        backend.ipfs.get(first[1], 1 << 20)
    with pytest.raises(NotFoundError):
        backend.objects.read(first[1])
    result = full_audit(backend, task)
    assert result.findings == ()
    assert [each.number for each in result.checks if each.outcome == "partial"] == [4, 13, 14]
    assert any(line.startswith("Check 4 in round 1: ") for line in result.not_checked)
    assert rebuild(backend).problems == []

    export_bundle(path := tmp_path / "task.zip", backend.ledger, backend.ipfs, task.id)
    bundled = audit_bundle(path, key=backend.task_key(task))
    assert bundled.findings == ()
    assert {4, 13, 14} < {each.number for each in bundled.checks if each.outcome == "partial"}
    assert any("cannot show that their dispute windows" in line for line in bundled.not_checked)

    # An update that is withheld within its window has no such excuse, in a bundle either.
    backend.ipfs.unpin({first[0]})
    backend.ipfs.collect_garbage()
    export_bundle(path, backend.ledger, backend.ipfs, task.id)
    assert [(each.number, each.round) for each in audit_bundle(path).findings] == [(4, 2)]


def test_keys_stay_closed_to_others_and_the_stores_secrets_stay_behind(backend, backup, tmp_path):
    restore(backup, home := tmp_path / "home")
    assert (home / "keys/relayer").read_bytes() == backend.settings.relayer_secret()
    assert not any(each.stat().st_mode & 0o077 for each in (backup, home, *home.rglob("*")))
    assert not {"database_url", "redis_url"} & Settings.stored(home).keys()
    with ZipFile(backup) as archive:
        readable = b"".join(map(archive.read, archive.namelist()))
    for secret in (backend.settings.relayer_secret(), backend.settings.chain_url.encode()):
        assert secret not in readable


def test_an_edge_in_the_platforms_home_comes_back_with_it(backend, backup, tmp_path):
    restore(backup, tmp_path)
    assert edge_key(tmp_path / "edge") == edge_key(backend.settings.home / "edge")


def test_a_restore_overwrites_neither_a_home_nor_a_database(backend, backup, tmp_path):
    with pytest.raises(BadInputError, match="is not empty"):
        restore(backup, backend.settings.home)
    settings = backend.settings
    with pytest.raises(BadInputError, match="already holds a platform"):
        restored(backup, tmp_path, settings.redis_url, settings.database_url)


def test_a_damaged_or_newer_backup_leaves_the_home_empty(backup, tmp_path):
    content = bytearray(backup.read_bytes())
    content[200] ^= 1
    (tmp_path / "damaged").write_bytes(content)
    with ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": "fedsense-backup/3"}))

    for name, cause in (("damaged", "is damaged"), ("newer", "fedsense-backup/3")):
        with pytest.raises(BadInputError, match=cause):
            restore(tmp_path / name, tmp_path / "home")
        assert list((tmp_path / "home").iterdir()) == []


def test_a_worker_with_another_key_refuses_to_start(backend, tmp_path):
    shutil.copy(backend.settings.home / "settings.json", tmp_path)
    with pytest.raises(BadInputError, match="not the key of this platform's relayer"):
        Backend(Settings.remember(tmp_path, database_url=backend.settings.database_url))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE rounds DROP COLUMN lost_seconds", "lacks the column rounds.lost_seconds"),
        ("DROP TABLE masked_seats", "lacks the table masked_seats"),
        ("ALTER TABLE edges ADD COLUMN zone INTEGER NOT NULL", "unknown column, edges.zone"),
        ("UPDATE alembic_version SET version_num = '9999'", "migrations are unknown"),
    ],
)
def test_another_versions_database_is_refused_by_name(new_database, tmp_path, change, cause):
    settings = Settings.remember(tmp_path, database_url=new_database())
    (db := Database(settings.database_url)).migrate()
    with db.writing() as session:
        session.execute(text(change))

    with pytest.raises(BadInputError, match=f"another version of fedsense: .*{cause}"):
        prepare(settings)
    if "alembic" not in change:
        assert cause in problems(settings)["database"][0].message


def test_the_doctor_names_each_fault_with_its_mend(new_backend):
    backend = new_backend()
    settings = backend.settings
    task, participants = joined_task(backend)
    send_updates(backend, task, participants)
    assert problems(settings).keys() - {"disk"} == {"services"}

    (settings.home / "keys/relayer").chmod(0o644)
    with backend.db.writing() as session:
        session.execute(update(Round).values(deadline_at=1.0))
    set_balance = (
        "anvil_setBalance" if settings.chain_program == "anvil" else "evm_setAccountBalance"
    )
    backend.ledger.rpc.call(set_balance, backend.coordinator.address, "0x0")
    found = problems(Settings.remember(settings.home, tls_cert=str(settings.home / "gone.pem")))

    assert found["permissions"][0].mend == f"chmod go= {settings.home}/keys/relayer"
    assert backend.coordinator.address in found["gas"][0].mend
    assert f"round 1 of task {task.id} is unsettled" in found["tasks"][0].message
    assert "gone.pem" in found["certificate"][0].message
