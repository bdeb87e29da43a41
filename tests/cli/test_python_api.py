"""docs/python.md as it stands, and then the commands that export its task's model."""

import csv
import json
import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomli_w
from click.testing import CliRunner

from fedsense.errors import BadInputError, NotFoundError
from fedsense.export import load
from fedsense.spec.data import ReadOptions
from fedsense.spec.settings import ModelChoice
from fedsense_cli.commands import task as task_commands
from fedsense_cli.commands.join import join as join_command
from fedsense_ops.operators import acting_as
from fedsense_participant.participant import Participant, follow_link
from fedsense_participant.rewards.bid import read_bid
from tests.participant_app.stations import SETTINGS, write_station

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
METER = "meter-1900012345678"


@pytest.fixture(scope="module")
def page(platform, tmp_path_factory):
    """The names that the page's code leaves behind, and its `folder`."""
    folder = tmp_path_factory.mktemp("python")
    write_station(folder / "reference.csv", seed=0, header=f"time,{METER},humidity")
    write_station(folder / "station.csv", header="time,temp,humidity")
    write_station(folder / "readings.csv", seed=2)
    own = {"reference": "reference.csv", "horizon": 2, "read": {"columns": {"temperature": METER}}}
    task = SETTINGS | {"rounds": 9, "data": SETTINGS["data"] | own}
    (folder / "task.toml").write_text(tomli_w.dumps(task), encoding="utf-8")
    with acting_as(platform.settings, "python-page") as operator, chdir(folder):
        names = {"URL": platform.url, "TOKEN": operator.http.token}
        for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
            exec(code, names)
    return SimpleNamespace(**names, folder=folder)


def test_the_page_publishes_joins_audits_and_predicts(page):
    assert page.status["receipts"] == 2
    assert (page.verdict.ok, page.verdict.rounds) == (True, 2)
    assert page.forecast["ahead"].to_list() == [1, 2]
    last = float((page.folder / "readings.csv").read_text().splitlines()[-1].split(",")[1])
    assert page.forecast["prediction"][0] == pytest.approx(last, abs=3)


def test_join_keeps_its_terms_and_refuses_those_that_the_task_does_not_ask_for(page, tmp_path):
    [joined] = Participant(page.folder / "station-home").home.tasks()
    assert read_bid(joined).least_reward == 0.5
    with pytest.raises(BadInputError, match="watts: this task does not ask"):
        page.join(page.invitation, page.folder / "readings.csv", home=tmp_path, terms={"watts": 5})


def test_an_invitation_can_come_on_standard_input(page, monkeypatch):
    monkeypatch.setenv("FEDSENSE_DEVICE", "auto")  # The command sets it.
    command = ["-", "--headless", "--home", str(page.folder / "station-home"), "--json"]
    joined = CliRunner().invoke(join_command, command, input=f"{page.invitation}\n")
    assert json.loads(joined.stdout)["receipts"] == 2
    assert "has no invitation" in CliRunner().invoke(join_command, command, input="").stderr


def test_cautions_come_while_publishing_can_still_be_refused(page, platform, monkeypatch):
    monkeypatch.setattr(task_commands, "at_a_terminal", lambda: True)
    before = len(page.platform.tasks())
    command = [str(page.folder / "task.toml"), "--set", 'privacy.mode="local"']
    command += ["--home", str(platform.home)]
    declined = CliRunner().invoke(task_commands.publish, command, input="n\n")
    assert re.search("Epsilon is .*Publish it?", declined.stderr, re.DOTALL)
    assert len(page.platform.tasks()) == before


def test_the_operators_reading_options_are_not_published(page):
    assert METER.encode() not in page.platform.get(page.task.spec, 10**6)


def test_a_participant_without_a_plug_in_is_told_before_it_agrees(page, tmp_path):
    invitation = follow_link(page.invitation)
    spec = invitation.offer.spec
    settings = spec.settings.model_copy(update={"model": ModelChoice(type="gated")})
    offer = replace(invitation.offer, spec=spec.model_copy(update={"settings": settings}))
    participant = Participant(tmp_path)
    with pytest.raises(BadInputError, match="'gated' is not installed"):
        participant.enrol(replace(invitation, offer=offer), tmp_path, ReadOptions())
    assert not participant.home.tasks()


def test_only_settled_rounds_are_exported(page):
    assert page.platform.export(page.task.id, 0).card.model == page.task.model
    with pytest.raises(NotFoundError, match="no round 3"):
        page.platform.export(page.task.id, 3)


def test_the_commands_export_any_round_and_predict_from_it(page, platform, cli, tmp_path):
    export = ["task", "export", page.task.id, "--round", 1, "--home", platform.home, "--json"]
    written = cli(*export, "--quantise", cwd=tmp_path).json
    card, first = load(tmp_path / written["model"]).card, page.platform.rounds(page.task.id)[0]
    assert (card.model, card.provenance.report) == (first.model, first.report)
    assert card.provenance.contract == page.platform.info.domain.contract
    assert b"MatMulInteger" in (tmp_path / written["onnx"]).read_bytes()
    again = cli(*export, cwd=tmp_path)
    assert (again.status, "exists" in again.stderr) == (2, True)

    options = ["--read", "columns.temperature=temp", "--csv", "-"]
    done = cli("predict", written["model"], page.folder / "station.csv", *options, cwd=tmp_path)
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert len(rows) == 2 * 295
    assert rows[-1] | {"prediction": ""} == {
        "from": "2025-03-13T11:00:00",
        "ahead": "2",
        "time": "2025-03-13T13:00:00",
        "prediction": "",
        "unit": "°C",
    }
