"""A task with real agents, on a home whose processes are killed and frozen."""

import os
import signal

import pytest

from fedsense_cli import chaos
from fedsense_cli.services import control
from fedsense_cli.services.process import eventually
from fedsense_cli.services.state import RunFolder
from fedsense_cli.services.watchdog import Watchdog
from tests.conftest import CHAIN_PROGRAM

needs_ganache = pytest.mark.skipif(CHAIN_PROGRAM == "anvil", reason="anvil loses its state")


@pytest.fixture(scope="module")
def settings(tmp_path_factory, new_database):
    home = tmp_path_factory.mktemp("chaos")
    with control.running(home, {"database_url": new_database()}) as started:
        yield started


@needs_ganache
def test_each_part_is_killed_and_every_receipt_is_settled_once(settings):
    found = chaos.run_chaos(settings, kills=6, seed=1, burst=6)

    assert found["kills"] == dict.fromkeys(chaos.VICTIMS, 1)
    assert found["receipts"] >= 8
    assert found["ok"], found


@needs_ganache
def test_a_task_outlives_killing_everything_at_once_and_then_a_frozen_service(settings):
    folder = RunFolder(settings.home)
    with chaos.trial(settings) as running:
        for pid in [folder.supervisor(), *(each["pid"] for each in folder.processes().values())]:
            os.kill(pid, signal.SIGKILL)
        assert eventually(lambda: not folder.supervisor(), 30)

        with control.running(settings.home, {"hung_after": 4}):
            frozen = folder.processes()["redis"]["pid"]
            os.kill(frozen, signal.SIGSTOP)
            running.seconds_to_move()
            assert folder.processes()["redis"]["pid"] != frozen
            found = running.finish()
    assert found["ok"], found


def test_a_worker_is_not_blamed_for_redis_and_a_new_process_starts_afresh(monkeypatch):
    clock, silent = [0], {"redis", "worker", "web"}
    monkeypatch.setattr("fedsense_cli.services.watchdog.monotonic", lambda: clock[0])
    watchdog = Watchdog(lambda name: name not in silent, patience=10)
    steady = [("redis", 1), ("worker", 2), ("chain", 3)]

    assert list(watchdog.hung([*steady, ("web", 4)])) == []
    clock[0] = 10
    assert list(watchdog.hung([*steady, ("web", 5)])) == [("redis", 1)]
