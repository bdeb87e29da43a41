"""Tasks with real agents, on a home that is killed, frozen, damaged and restored."""

import os
import random
import signal
from contextlib import closing

import pytest

from fedsense_benchmarks.chaos import run_chaos
from fedsense_benchmarks.chaos.deployment import new_deployment
from fedsense_benchmarks.chaos.faults import FAULTS, FaultInjector
from fedsense_ops.services.process import eventually
from fedsense_ops.services.run_folder import RunFolder
from tests.conftest import CHAIN_PROGRAM

needs_ganache = pytest.mark.skipif(CHAIN_PROGRAM == "anvil", reason="anvil loses its state")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("chaos")
    with new_deployment(folder, {"database_url": new_database()}, with_disk=True) as started:
        yield started


@needs_ganache
def test_no_fault_loses_a_receipt_pays_twice_or_stops_the_work(deployment):
    faults = [each for each in FAULTS if each != "power"]

    found = run_chaos(deployment, faults, kills=len(faults), seed=3, burst=len(faults))

    assert found["kills"] == dict.fromkeys(faults, 1)
    assert found["receipts"] >= 8
    assert found["receipts_undone_by_restores"] >= 4
    assert found["ok"], found


@needs_ganache
def test_a_power_cut_loses_no_block_and_no_receipt(deployment):
    if deployment.disk is None:
        pytest.skip("a power cut needs the right to mount a disk image")

    found = run_chaos(deployment, ["power"], kills=1, seed=1)

    assert found["receipts"] >= 8
    assert found["ok"], found


@needs_ganache
def test_a_task_outlives_killing_everything_at_once_and_then_a_frozen_service(deployment):
    folder = RunFolder(deployment.home)
    with closing(FaultInjector(deployment, random.Random(1))) as injector:
        injector.begin_task()
        for pid in [folder.supervisor(), *(each["pid"] for each in folder.processes().values())]:
            os.kill(pid, signal.SIGKILL)
        assert eventually(lambda: not folder.supervisor(), 30)

        deployment.start({"hung_after": 4})
        (frozen := deployment.process("redis")).suspend()
        injector.seconds_to_move()
        assert deployment.process("redis") != frozen
        found = injector.finish()
    assert found["ok"], found
