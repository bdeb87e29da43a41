"""Tasks with real agents, on a home that is killed, frozen and damaged."""

import os
import random
import signal
from contextlib import closing

import pytest
from sqlalchemy import select

from fedsense_benchmarks.chaos import bursts
from fedsense_benchmarks.chaos.deployment import new_deployment
from fedsense_benchmarks.chaos.faults import KILLS, FaultInjector
from fedsense_ops.services.process import eventually
from fedsense_ops.services.run_folder import RunFolder
from fedsense_ops.services.supervisor import SERVICES
from fedsense_platform.db.tables import StoredObject
from fedsense_platform.settings import Settings
from tests.conftest import CHAIN_PROGRAM

needs_ganache = pytest.mark.skipif(CHAIN_PROGRAM == "anvil", reason="anvil loses its state")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("chaos")
    with new_deployment(folder, {"database_url": new_database()}, with_disk=True) as started:
        yield started


@needs_ganache
def test_no_crash_loses_a_receipt_pays_twice_or_stops_the_work(deployment):
    """Restores and lost objects have their own tests, and `bench chaos` mixes them in."""
    with closing(FaultInjector(deployment, random.Random(3))) as injector:
        injector.begin_task()
        injector.inject("unpinned")
        age_what_ipfs_lacks(deployment.backend)
        for fault in ("tail", *KILLS):
            injector.inject(fault)
        Settings.remember(deployment.home, hung_after=4)
        if deployment.disk:
            injector.inject("power")
        else:
            kill_everything(deployment)
        (frozen := deployment.process("redis")).suspend()
        injector.seconds_to_move()
        assert deployment.process("redis") != frozen
        found = injector.finish()
    assert found["receipts"] >= 12
    assert found["ok"], found


def age_what_ipfs_lacks(backend):
    """A worker looks for an object a minute after it was pinned, and the test need not wait."""
    with backend.db.writing() as session:
        pinned = session.scalars(select(StoredObject).where(StoredObject.pinned_at > 0)).all()
        for cid in backend.ipfs.missing([each.cid for each in pinned]):
            session.get_one(StoredObject, cid).pinned_at = 1.0


def kill_everything(deployment):
    """A power cut, for those who may not mount a disk image, except that no write is lost."""
    folder = RunFolder(deployment.home)
    for pid in [folder.supervisor(), *(deployment.process(name).pid for name in SERVICES)]:
        os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: not folder.supervisor(), 30)
    deployment.start()


def test_each_kind_of_fault_comes_once_before_any_comes_again():
    drawn = list(bursts(random.Random(1), "abcd", kills=9, largest=3))
    assert [len(each) for each in drawn] == [3, 1, 3, 1, 1]
    assert sorted(drawn[0] + drawn[1]) == sorted(drawn[2] + drawn[3]) == list("abcd")
