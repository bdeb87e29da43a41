"""The example plug-in, installed by pip into a folder that only these commands see."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from fedsense.errors import BadInputError
from fedsense.export import load
from fedsense.models import MODELS
from fedsense.task.draft import draft_task
from tests.core.tasks import readings, settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "plug-in"


def test_an_operators_model_loss_and_reader_learn_and_predict(cli, tmp_path):
    example, site = shutil.copytree(EXAMPLE, tmp_path / "example"), tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline]
    subprocess.run([*pip, "--target", site, example], check=True)
    runpy.run_path(str(example / "make_logs.py"))
    installed = {"env": {"PYTHONPATH": site}, "cwd": example}

    learnt = cli("simulate", "task.toml", "--export", "model", "--json", **installed)
    assert learnt.status == 0, learnt.stderr
    assert learnt.json["score"] < 0.1 * learnt.json["baseline"]

    log = example / "logs" / "house-1.log"
    found = cli("predict", "model.safetensors", log, "--latest", "--json", **installed).json
    lines = log.read_text().splitlines()[-12:]
    window = [[pair.partition("=")[2] for pair in line.split()[1:]] for line in lines]
    session = onnxruntime.InferenceSession(example / "model.onnx")
    [[expected]] = session.run(None, {"readings": np.array([window], np.float32)})
    assert [row["prediction"] for row in found["predictions"]] == pytest.approx(expected, rel=1e-5)
    assert found["predictions"][0]["time"] == "2025-03-21T20:00:00"

    with pytest.raises(BadInputError, match="'gated' is a model plug-in, install its package"):
        load(example / "model.safetensors")


def test_a_missing_loss_is_named():
    with pytest.raises(BadInputError, match="'cautious' is a loss plug-in"):
        draft_task(settings(train={"loss": "cautious"}), readings(1), seed=1)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def installed(module, source):
        (tmp_path / f"{module}.py").write_text(source)
        (about := tmp_path / f"{module}-1.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[fedsense.model]\n{module} = {module}:Model\n")
        monkeypatch.syspath_prepend(tmp_path)

    return installed


def test_a_plug_in_that_does_not_load_is_named(install):
    install("broken", "import what_it_needs")
    with pytest.raises(BadInputError, match=r"'broken' .* does not load.*what_it_needs"):
        MODELS.member("broken")


def test_a_model_with_the_wrong_outputs_is_refused(install):
    source = """
from torch import nn
from fedsense.wire.records import Record

class Model(Record):
    def build(self, dimensions):
        return nn.Linear(dimensions.features, dimensions.outputs)
"""
    install("unflattened", source)
    with pytest.raises(BadInputError, match=r"\[2, 4, 2\] for two examples"):
        draft_task(settings(model={"type": "unflattened"}), readings(1), seed=1)
