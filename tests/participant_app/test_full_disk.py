"""A participant whose disk fills."""

import errno
import os
import tempfile
import threading
from pathlib import Path

from fedsense.spec.data import ReadOptions
from fedsense_participant import Participant
from fedsense_participant.jobs.manager import JobManager, Listener
from fedsense_participant.participant import follow_link
from fedsense_participant.storage.progress import State
from tests.participant_app.stations import Published, eventually, write_station


class Heard(Listener):
    def __init__(self):
        self.all = []

    def changed(self, folder, progress):
        self.all.append(progress)


def test_a_job_waits_for_room_and_sends_nothing_that_is_not_paid_for(
    platform, tmp_path, monkeypatch, caplog
):
    privacy = {"mode": "central", "epsilon": 2}
    task = Published(platform.settings, tmp_path, privacy=privacy, train={"steps": 5})
    me, heard, full = Participant(tmp_path / "home"), Heard(), threading.Event()
    folder = me.enrol(follow_link(task.url), write_station(tmp_path / "own.csv"), ReadOptions())
    make, fills = tempfile.mkstemp, [State.TRAINING]

    def mkstemp(**options):
        if fills and fills[0] in [each.state for each in heard.all]:
            fills.clear()
            full.set()
        if full.is_set() and Path(options.get("dir") or "/").is_relative_to(me.home.path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.urandom(4).hex())
        return make(**options)

    monkeypatch.setattr(tempfile, "mkstemp", mkstemp)
    with JobManager(me.home, listener=heard):
        eventually(lambda: heard.all and heard.all[-1].state == State.RESTING)
        assert "is full" in heard.all[-1].detail
        assert not len(folder.receipts)
        full.clear()
        eventually(lambda: folder.progress().state == State.OVER)

    assert State.FAILED not in [each.state for each in heard.all]
    assert sum("is full" in each.message for each in caplog.records) <= 1
    [spent] = me.home.budget.balance().tasks.values()
    assert spent.updates == len(folder.receipts) == 2
