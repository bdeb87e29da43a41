"""Homes and backups that a release made, opened years later, in another folder and on other ports.

Task 1 is finished, and so is task 2, which spent all of west's privacy budget. Task 3 has settled
two of its four rounds, and the third has receipts for north and east but not for south.
"""

import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from fedsense.api import TaskStatus
from fedsense.wire.amounts import TOKEN
from fedsense_auditor import audit
from fedsense_auditor.keys import KeyFile
from fedsense_chain.ipfs import IpfsStore
from fedsense_client import Platform
from fedsense_ops.services import control
from fedsense_ops.services.ports import free_port
from fedsense_participant import Participant, join
from fedsense_participant.offer import ledger_of
from fedsense_platform.backend import Backend
from tests.released.stored import STORED

THEN = json.loads((STORED / "homes.json").read_bytes())
UNDER_WAY, PEOPLE = 3, ("north", "east", "south")


@pytest.fixture
def homes(tmp_path):
    with tarfile.open(STORED / "homes.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


@pytest.fixture(autouse=True)
def _own_chain(monkeypatch):
    """The stored chain is Ganache's, whichever the other tests run on."""
    monkeypatch.delenv("FEDSENSE_CHAIN_PROGRAM")


@contextmanager
def started(home):
    with control.running(home, {"web_port": free_port()}) as settings:
        yield settings, Platform(settings.url, THEN["token"])


def receipts_of(homes, task):
    folders = (it for name in THEN["people"] for it in Participant(homes / name).home.tasks())
    return [receipt for it in folders if it.offer.task == task for receipt in it.receipts.all()]


def expect_whole_record(settings, platform, homes):
    """Each task passes a full audit, and still has the rounds that the release had settled."""
    ledger, store = ledger_of(platform), IpfsStore(settings.ipfs_url, settings.ipfs_token)
    backend = Backend(settings)
    keys = {task: backend.task_key(backend.task(task)) for task in (1, 2)}
    keys[UNDER_WAY] = KeyFile.read(homes / "auditor.key").task_key(ledger, UNDER_WAY)
    for (task, key), heads in zip(keys.items(), THEN["heads"], strict=True):
        result = audit(ledger, store, task, key=key, receipts=receipts_of(homes, task))
        assert (result.findings, result.full) == ((), True)
        assert {check.outcome for check in result.checks} == {"pass"}
        assert list(result.heads[: len(heads)]) == heads


def finish_the_task(settings, platform, homes):
    link = settings.url + "/join/" + THEN["invitation"].partition("/join/")[2]
    with ThreadPoolExecutor(len(PEOPLE)) as pool:
        agents = [pool.submit(join, link, homes / f"{it}.csv", home=homes / it) for it in PEOPLE]
        statuses = [agent.result() for agent in agents]

    assert platform.task(UNDER_WAY).status == TaskStatus.FINISHED
    for status in statuses:
        assert [each["round"] for each in status["verdicts"] if each["pay"]] == [1, 2, 3, 4]
        assert (status["receipts"], status["verified"], status["alerts"]) == (4, 4, [])
    return statuses


def test_the_participants_finish_the_homes_task_and_claim_all_that_they_earned(homes):
    given = receipts_of(homes, UNDER_WAY)
    with started(homes / "platform") as (settings, platform):
        statuses = finish_the_task(settings, platform, homes)

        assert len(given) == 8
        assert set(given) < set(receipts_of(homes, UNDER_WAY))
        for name, now in zip(PEOPLE, statuses, strict=True):
            person, then = Participant(homes / name), THEN["people"][name][-1]
            since = sum(each["pay"] for each in now["verdicts"][2:])
            assert now["verdicts"][:2] == then["verdicts"]
            assert person.claim_all(person.accounts()) == then["unclaimed"] + since
            assert ledger_of(platform).balance(now["address"]) == then["earned"] + since
        paid = sum(each["pay"] for now in statuses for each in now["verdicts"])
        assert 399 * TOKEN < paid <= 400 * TOKEN
        expect_whole_record(settings, platform, homes)


def test_the_platforms_backup_is_restored_and_its_task_goes_on(homes, cli):
    done = cli("restore", STORED / "platform-backup.zip", "--home", homes / "restored")
    assert done.status == 0, done.stderr

    with started(homes / "restored") as (settings, platform):
        finish_the_task(settings, platform, homes)
        expect_whole_record(settings, platform, homes)
        assert platform.invite(UNDER_WAY).id == 4


@pytest.mark.parametrize("home", ["west", "restored"])
def test_a_participant_keeps_its_key_its_receipts_and_the_privacy_that_it_spent(homes, cli, home):
    if home == "restored":
        done = cli("restore", STORED / "participant-backup.zip", "--home", homes / home)
        assert done.status == 0, done.stderr
    [then], kept = THEN["people"]["west"], Participant(homes / home).home

    budget = cli("participant", "budget", "--home", homes / home, "--json").json

    assert (kept.address, len(kept.task().receipts)) == (then["address"], then["receipts"])
    assert budget["budget"] == THEN["budget"]["budget"]
    assert budget["spent"] >= THEN["budget"]["spent"]
    if home == "west":
        assert budget["spent"] == THEN["budget"]["spent"]
