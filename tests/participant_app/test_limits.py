"""An owner's limits and terms."""

from datetime import datetime
from types import SimpleNamespace

import psutil
import pytest

from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from fedsense.task.declarations import Bid
from fedsense.topologies import model_file_bytes
from fedsense_participant import Participant
from fedsense_participant.jobs import resource_limits
from fedsense_participant.jobs.manager import JobManager
from fedsense_participant.jobs.resource_limits import CpuThrottle, Limits, ResourceLimiter
from fedsense_participant.participant import follow_link
from fedsense_participant.rewards.bid import bid_from_answers
from fedsense_participant.storage.progress import State
from fedsense_participant.uploaders.plain import PlainUploader
from tests.core.tasks import bare_methods
from tests.participant_app.stations import Published, eventually, write_station


@pytest.mark.parametrize(
    ("hours", "working"),
    [("22-6", [0, 5, 22, 23]), ("5:30-13", [6, 12]), ("0-24", [0, 5, 6, 12, 22, 23])],
)
def test_hours_may_run_past_midnight(hours, working):
    limits, times = Limits(hours=hours), (0, 5, 6, 12, 22, 23)
    assert [at for at in times if limits.is_within_hours(datetime(2026, 1, 1, at))] == working


def test_a_battery_limit_holds_only_when_unplugged(tmp_path, monkeypatch):
    (held := ResourceLimiter(tmp_path)).change({"battery_percent": "30"})
    for percent, plugged, rests in ((30, False, True), (31, False, False), (5, True, False)):
        battery = SimpleNamespace(percent=percent, power_plugged=plugged)
        monkeypatch.setattr(psutil, "sensors_battery", lambda found=battery: found)
        assert bool(held.reason_to_rest(0)) == rests


def test_data_is_counted_across_tasks_and_anew_each_day(tmp_path, monkeypatch):
    ResourceLimiter(tmp_path).change({"data_mb": "1"})
    assert [ResourceLimiter(tmp_path).begin_round(400_000) for _ in range(3)] == [True, True, False]
    monkeypatch.setattr(resource_limits, "_today", lambda: "2100-01-01")
    assert ResourceLimiter(tmp_path).begin_round(400_000)


def test_a_quarter_of_a_core_rests_three_times_as_long_as_it_works(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for name in ("monotonic", "process_time"):
        monkeypatch.setattr(resource_limits, name, lambda: clock.now)
    quarter, unlimited = CpuThrottle(25), CpuThrottle(None)
    clock.now = 2.0
    assert (quarter.seconds_owed(), unlimited.seconds_owed()) == (6, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"location": "-2.11, 57.15"}, "outside the task's region"),
        ({"location": "my garden"}, "latitude and longitude"),
        ({"item": "4"}, "items 1 to 3"),
        ({"cost": "1"}, "does not ask"),
        ({"least_reward": "-1"}, "least_reward"),
    ],
)
def test_wrong_terms_say_why(given, message):
    selection = {"name": "coverage", "region": [56, -3, 58, -1]}
    with pytest.raises(BadInputError, match=message):
        bid_from_answers(bare_methods(selection=selection, payout={"name": "menu"}), Bid(), given)


def test_an_agent_rests_at_its_limit_and_goes_on_once_it_is_lifted(
    platform, cli, tmp_path, monkeypatch
):
    finished = []
    # A masked group's uploader asks the platform for more here, which one that has left cannot.
    monkeypatch.setattr(
        PlainUploader, "finish_round", lambda it, _, at: it.retry(lambda: finished.append(at))
    )
    task, me = Published(platform.settings, tmp_path, rounds=2), Participant(tmp_path / "home")
    folder = me.enrol(follow_link(task.url), write_station(tmp_path / "own.csv"), ReadOptions())
    one_round = (
        model_file_bytes(folder.offer.spec) + folder.offer.methods.uploads.upload_bytes
    ) / 1e6
    ResourceLimiter(me.home.path).change({"data_mb": str(1.5 * one_round), "cpu_percent": "90"})
    with JobManager(me.home):
        eventually(lambda: folder.progress().state == State.RESTING)
        assert (len(folder.receipts), "left today" in folder.progress().detail) == (1, True)
        assert finished == [1]
        lifted = cli(
            "participant", "limits", "--data-mb", "none", "--json", "--home", tmp_path / "home"
        )
        assert (lifted.json["data_mb"], lifted.json["cpu_percent"]) == (None, 90)
        eventually(lambda: folder.progress().state == State.OVER)
    assert len(folder.receipts) == 2
