"""Joining and taking part, on the real services."""

import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import requests
import time_machine
from click.testing import CliRunner

from fedsense.errors import BadInputError, ForbiddenError, UnreachableError
from fedsense.rules.verdicts import Reason
from fedsense.spec.data import ReadOptions
from fedsense.wire.amounts import TOKEN
from fedsense_cli.main import fedsense
from fedsense_cli.options import with_answers
from fedsense_cli.participant_output import ProgressPrinter
from fedsense_client import Platform
from fedsense_ops.services import control
from fedsense_ops.services.ports import free_port
from fedsense_ops.web import tls
from fedsense_participant import Participant, join
from fedsense_participant.enrolment import Intent
from fedsense_participant.jobs.manager import JobManager
from fedsense_participant.offer import ledger_of
from fedsense_participant.participant import follow_link
from fedsense_participant.storage.progress import State
from fedsense_participant.training.predictions import predict_own
from tests.participant_app.stations import Published, eventually, write_station

PAYOUT = "0x" + "12" * 20
# The command, as it is on a machine without the `server` and `lab` extras.
WITHOUT_EXTRAS = """
import sys
absent = "alembic apiflask celery gunicorn ipfshttpclient rattler redis solcx sqlalchemy"
sys.modules.update(dict.fromkeys(absent.split()))
from fedsense_cli.main import main
main()
"""


@pytest.fixture
def publish(platform, tmp_path):
    tasks = []

    def published(**changes):
        tasks.append(Published(platform.settings, tmp_path, **changes))
        return tasks[-1]

    yield published
    for task in tasks:
        task.stop()


@pytest.fixture
def station(tmp_path):
    return write_station(tmp_path / "station.csv")


@pytest.fixture
def me(tmp_path):
    return Participant(tmp_path / "home")


def enrol(me, task, data):
    return me.enrol(follow_link(task.url), data, ReadOptions())


@contextmanager
def started(*arguments):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_headless_join_resumes_after_a_kill_and_leaves_on_ctrl_c(publish, me, tmp_path, cli):
    task, home = publish(rounds=1000, round_every=1), tmp_path / "home"
    data = write_station(tmp_path / "garden.csv", header="time,outside,humidity", fahrenheit=True)
    mapping = ["--read", "columns.temperature=outside", "--read", "units.temperature=°F"]
    mapping += ["--read", "time=time"]
    with started("join", task.url, "--data", data, *mapping, "--headless", "--home", home):
        folder = eventually(me.home.tasks)[0]
        eventually(lambda: len(folder.receipts))
    before = len(folder.receipts)
    assert folder.progress().state == State.STOPPED

    with started("join", task.url, "--headless", "--home", home, "--json") as again:
        eventually(lambda: len(folder.receipts) >= before + 2)
        live = cli("participant", "status", task.id, "--home", home, "--json").json
        again.send_signal(signal.SIGINT)
        answer = json.loads(again.communicate(timeout=60)[0])
    assert again.returncode == 0
    assert live["pid"] == again.pid
    assert live["usage"]["memory_bytes"] > 0
    assert (answer["state"], answer["problems"], answer["windows"]) == ("stopped", [], 294)
    assert answer["bytes_sent"] > answer["receipts"] * folder.offer.methods.uploads.upload_bytes
    assert answer["earned"] >= 100 * TOKEN
    # It said that it was leaving, so no round waits out its deadline of ten minutes.
    eventually(lambda: folder.platform().task(task.id).status == "stalled", 30)

    answers = folder.enrolment().options
    assert with_answers(answers, tuple(mapping[1::2])) == answers

    me.home.set_payout(PAYOUT)
    owed = me.status(folder)
    assert owed["unclaimed"] == sum(verdict["pay"] for verdict in owed["verdicts"])
    ledger = ledger_of(folder.platform())
    held = ledger.balance(PAYOUT)
    claimed = cli("participant", "claim", "--home", home, "--json").json
    assert claimed == {"amount": owed["unclaimed"], "payout": PAYOUT}
    assert ledger.balance(PAYOUT) - held == owed["unclaimed"]
    assert me.claim_all(me.accounts()) == 0


def test_the_app_takes_up_a_joined_task_and_opens_at_it(publish, me, station, tmp_path):
    folder = enrol(me, task := publish(min_participants=2), station)
    arguments = (task.url, "--data", station, "--no-browser", "--home", tmp_path / "home", "--json")
    with started("join", *arguments) as app:
        page = requests.get(json.loads(app.stdout.readline())["url"])
        assert (page.status_code, page.url.rpartition("/")[2]) == (200, folder.name)
        assert folder.is_running()
        app.terminate()
        assert app.wait(60) == 0


@pytest.mark.parametrize("seconds_off", [600, -600])
def test_a_clock_ten_minutes_off_changes_nothing(publish, station, tmp_path, seconds_off):
    task = publish(deadline="2m")
    with time_machine.travel(time.time() + seconds_off):
        status = join(task.url, station, home=tmp_path / "home")
    assert (status["state"], status["status"], status["earned"]) == (
        "over",
        "finished",
        200 * TOKEN,
    )
    assert [verdict["reason"] for verdict in status["verdicts"]] == ["accepted", "accepted"]
    assert status["reputation"]["score"] > 0.7


def test_several_tasks_run_at_once_and_each_obeys_its_owner(publish, me, station):
    first, second = (enrol(me, publish(rounds=1000, round_every=0.5), station) for _ in range(2))
    with JobManager(me.home), JobManager(me.home):
        eventually(lambda: len(first.receipts) and len(second.receipts))
        me.set_intent(first, Intent.PAUSE)
        eventually(lambda: not first.is_running())
        paused_at, other = len(first.receipts), len(second.receipts)
        eventually(lambda: len(second.receipts) >= other + 3)
        assert len(first.receipts) <= paused_at + 1
        assert first.progress().state == State.PAUSED

        me.set_intent(first, Intent.TAKE_PART)
        me.set_intent(second, Intent.LEAVE)
        eventually(lambda: len(first.receipts) >= paused_at + 3 and not second.is_running())
    assert second.progress().state == State.LEFT
    assert me.status(first)["reputation"]["disbelief"] == 0
    with pytest.raises(BadInputError, match="say which task"):
        me.home.task()

    found = predict_own(first, 48)
    assert found.at[-1] == "2025-03-13T12:00:00"
    assert found.actual[-1] is None
    errors = [(p - a) ** 2 for p, a in zip(found.predicted[:-1], found.actual[:-1], strict=True)]
    assert found.score == pytest.approx(sum(errors) / 47, rel=1e-3)


def test_short_of_data_it_sits_out_until_the_file_grows(publish, me, tmp_path):
    task, data = publish(), write_station(tmp_path / "new.csv", hours=20)
    folder = enrol(me, task, data)
    with JobManager(me.home):
        eventually(lambda: folder.progress().state == State.SITTING_OUT)
        assert folder.progress().windows == 14
        assert folder.platform().task(task.id).status == "waiting"
        write_station(data, hours=100)
        eventually(lambda: folder.progress().state == State.OVER)
    assert [receipt.submission.rows for receipt in folder.receipts.all()] == [94, 94]


def test_a_dead_channel_sits_out_and_later_advice_is_a_command_to_paste(
    publish, me, tmp_path, capsys, monkeypatch
):
    own = write_station(tmp_path / "own.csv", fahrenheit=True)
    header, *rows = (whole := own.read_text()).splitlines()
    own.write_text("\n".join([header, *(row.rpartition(",")[0] + "," for row in rows), ""]))
    folder, printer = enrol(me, publish(min_participants=2), own), ProgressPrinter()
    with JobManager(me.home, listener=printer):
        eventually(lambda: folder.progress().state == State.SITTING_OUT)
        assert [each.kind for each in folder.problems()] == ["dead"]
        own.write_text(whole)
        eventually(lambda: folder.progress().state == State.WAITING)
    command = f"fedsense participant data {folder.name} --home {tmp_path / 'home'}"
    pasted = f"{command} --read 'units.temperature=°F'"
    assert capsys.readouterr().err.count(pasted) == 1

    refused = SimpleNamespace(round=1, reason=Reason.TOO_LARGE, pay=0)
    monkeypatch.setattr(Platform, "assignments", lambda *_: [refused])
    printer.changed(folder, folder.progress().model_copy(update={"round": 1, "settled": 1}))
    assert pasted in capsys.readouterr().err.partition("Check your units")[2]

    done = CliRunner().invoke(
        fedsense, [*shlex.split(pasted)[1:], "--json"], catch_exceptions=False
    )
    assert json.loads(done.stdout)["advice"] == []
    assert (folder.enrolment().options.units, folder.problems()) == ({"temperature": "°F"}, ())


def test_work_stops_at_the_owners_limit(publish, me, station, monkeypatch):
    monkeypatch.setattr("fedsense.limits.LIMITS.training_seconds", 0.2)
    folder = enrol(me, publish(train={"steps": 100_000}), station)
    with JobManager(me.home):
        eventually(lambda: "time ran out" in folder.progress().detail)
    assert len(folder.receipts) == 0


def test_a_task_that_would_fill_the_memory_is_refused(publish, tmp_path, monkeypatch):
    station = write_station(tmp_path / "long.csv", hours=4200)
    task = publish(model={"hidden": [2000]}, train={"batch_size": 300})
    monkeypatch.setattr("fedsense.limits.LIMITS.training_bytes", 10_000_000)
    with pytest.raises(Exception, match="FEDSENSE_MAX_TRAINING_BYTES") as refusal:
        join(task.url, station, home=tmp_path / "home")
    assert refusal.value.exit_status == 2


def test_mistakes_are_refused_before_anything_is_joined(publish, me, station, tmp_path, cli):
    task = publish()
    with pytest.raises(ForbiddenError, match="by invitation"):
        join(task.url.partition("#")[0], station, home=tmp_path / "home")
    odd = write_station(tmp_path / "odd.csv", header="time,outside,humidity")
    done = cli("join", task.url, "--data", odd, "--headless", "--home", tmp_path / "home", "--json")
    assert done.status == 2
    assert "--read columns.temperature=outside" in done.json["error"]
    assert me.home.tasks() == []


def test_a_join_over_tls_trusts_the_pinned_certificate_alone(station, tmp_path):
    """The one home holds the platform and the participant."""
    home, url = tmp_path / "home", f"https://127.0.0.1:{free_port()}"
    served = tls.public_settings(home, url, None, None) | {"tls_host": "127.0.0.1"}
    with control.running(home, served) as settings:
        task = Published(settings, tmp_path, open=True, rounds=1)
        pin = settings.tls_fingerprint
        assert task.url.startswith(url)
        for wrong in (task.url.replace(pin, "0" * 64), task.url.replace(f"&pin={pin}", "")):
            with pytest.raises(UnreachableError, match="no trusted connection"):
                join(wrong, station, home=home)
        status = join(f"{url}#pin={pin}", station, home=home)
        me = Participant(home)
        assert me.claim_all([me.account_on(task.url)]) == status["earned"] == 100 * TOKEN
