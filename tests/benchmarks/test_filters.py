import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from fedsense_benchmarks.commands.filters import filter_targets, filter_time
from fedsense_benchmarks.models import filter_targets as targets

TASK = """
name = "Signs"
kind = "classify"
rounds = 3
data = {features = ["x", "z"], target = "y", reference = "0.csv"}
model = {hidden = [8]}
train = {lr = 0.02, steps = 3}
fleet = {files = "*.csv"}
"""


@pytest.fixture
def task(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(5):
        rows = [f"{x:.3f},{z:.3f},{int(x > 0)}" for x, z in rng.normal(size=(400, 2))]
        (tmp_path / f"{number}.csv").write_text("\n".join(["x,z,y", *rows]))
    (tmp_path / "task.toml").write_text(TASK)
    return str(tmp_path / "task.toml")


def test_the_table_tells_a_filter_that_meets_a_target_from_one_that_misses_it(task, monkeypatch):
    one_file = targets.TARGETS[0]
    monkeypatch.setattr(targets, "ROUNDS", 2)
    monkeypatch.setattr(targets, "TARGETS", [replace(one_file, cases=one_file.cases[:1])])

    result = CliRunner().invoke(filter_targets, [task, "--filter", "default", "--filter", "none"])

    assert re.findall(r"(\d) of 1 ", result.output) == ["1", "0"]


def test_each_filter_is_timed_beside_the_last(task):
    result = CliRunner().invoke(filter_time, [task, "--json"])

    new, old = json.loads(result.stdout)["filter"].values()
    assert new["ratio"] == pytest.approx(new["ms"] / old["ms"])
