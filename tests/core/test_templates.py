"""The templates, as task files."""

from pathlib import Path

import pytest

from fedsense.spec.task_file import read_task_file
from fedsense.templates import templates

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", templates())
def test_each_template_is_a_task_file_and_each_with_a_fleet_is_an_example(name, tmp_path):
    (tmp_path / "task.toml").write_text(templates()[name].text)
    task, example = read_task_file(tmp_path / "task.toml"), EXAMPLES / f"{name}.toml"
    assert task.settings.kind == templates()[name].kind
    assert bool(task.fleet) == example.exists()
    assert not task.fleet or example.read_text() == templates()[name].text


def test_a_new_task_file_replaces_no_other(cli, tmp_path):
    assert "wind" in cli("task", "new", "--json").json["templates"]
    assert "did you mean 'wind'" in cli("task", "new", "wnid", cwd=tmp_path).stderr
    assert cli("task", "new", "wind", cwd=tmp_path).status == 0
    assert cli("task", "new", "pv", "wind.toml", cwd=tmp_path).status == 2
    assert (tmp_path / "wind.toml").read_text() == templates()["wind"].text
