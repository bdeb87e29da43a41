"""Invitations and removal as people meet them: real commands, on the real services."""

import csv
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from fedsense.errors import RemovedError
from fedsense.spec.data import ReadOptions
from fedsense_cli.main import fedsense
from fedsense_participant import Participant
from fedsense_participant.enrolment import Intent
from fedsense_participant.jobs.manager import JobManager
from fedsense_participant.participant import follow_link
from fedsense_participant.storage.progress import State
from tests.participant_app.stations import Published, eventually, write_station


def test_a_second_key_is_refused_and_a_removed_one_stops_claims_and_is_invited_back(
    platform, cli, tmp_path
):
    task = Published(platform.settings, tmp_path, uses=1, rounds=50, round_every="1h")
    data, me = write_station(tmp_path / "station.csv"), Participant(tmp_path / "home")
    joining = ("join", task.url, "--headless", "--data", data, "--json", "--home")
    with task.operator() as operator, ThreadPoolExecutor(1) as pool:
        running = pool.submit(cli, *joining, tmp_path / "home")
        eventually(lambda: operator.task(task.id).completed)
        second = cli(*joining, tmp_path / "second")
        in_the_app = cli("join", task.url, "--no-browser", "--home", tmp_path / "third", timeout=60)
        as_operator = {"FEDSENSE_TOKEN": operator.http.token}

        removing = ("task", "remove", task.id, me.home.address, "--url", platform.url, "--json")
        assert cli(*removing, env=as_operator).json == {"removed": [me.home.address]}

        stopped, folder = running.result(60), me.home.task()
        assert (second.status, in_the_app.status, stopped.status) == (2, 2, 2)
        assert "already been used by another key" in second.json["error"]
        assert "has removed you" in stopped.json["error"]
        assert me.claim_all(me.accounts()) == operator.rounds(task.id)[0].paid > 0
        with JobManager(me.home):
            assert (folder.progress().state, folder.is_running()) == (State.REMOVED, False)
            with pytest.raises(RemovedError):
                me.set_intent(folder, Intent.TAKE_PART)
            me.enrol(follow_link(operator.invite(task.id).url), data, ReadOptions())
            eventually(lambda: folder.progress().state == State.WAITING)
    task.stop()


def test_links_go_to_private_files_and_none_is_made_if_those_cannot_be_written(platform, tmp_path):
    task, labels = Published(platform.settings, tmp_path), tmp_path / "labels.txt"
    labels.write_text("Anna\r\n\r\nBjörn\r\n", encoding="utf-8-sig")
    table, sheet = tmp_path / "links.csv", tmp_path / "links.html"
    with task.operator() as operator:

        def invite(*options):
            line = ["task", "invite", task.id, "--url", platform.url, "--labels", labels, *options]
            token = {"FEDSENSE_TOKEN": operator.http.token}
            return CliRunner().invoke(fedsense, list(map(str, line)), env=token)

        assert invite("--csv", table, "--qr", sheet).exit_code == 0
        for path in (table, tmp_path / "missing/links.csv"):
            assert invite("--csv", path).exit_code != 0
        assert len(operator.invitations(task.id)) == 3
        task.stop()
        eventually(lambda: operator.task(task.id).status.is_over)
        assert "so nobody can join it" in invite().stderr

    with table.open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["Anna", "Björn"]
    assert sheet.read_text(encoding="utf-8").count("<svg") == 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in (table, sheet)} == {0o600}
