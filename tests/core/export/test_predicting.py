import csv
import io
import json
from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from fedsense.data.loading import load_inputs
from fedsense.errors import BadInputError
from fedsense.export import load
from fedsense.spreadsheets import to_csv
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from tests.core.data.reading import START
from tests.core.export.trained import level, train, write_readings


def test_a_loaded_file_predicts_what_the_task_scored(readings, tmp_path):
    exported, definition, model = train(readings, horizon=3, transform="log1p")
    [path] = exported.save(tmp_path / "wave", onnx=False)
    found = load(path).predict(readings)

    settings = definition.settings
    scored = Evaluator(
        Problem(settings, definition.data_schema), load_inputs(readings, settings.data)
    )
    expected = scored.predictions(model.floats).ravel()
    np.testing.assert_allclose(found["prediction"], expected, rtol=1e-6)
    last = START + timedelta(hours=239)
    assert found.row(-1)[:3] == (last, 3, last + timedelta(hours=3))
    assert load(path).to_bytes() == path.read_bytes()
    assert load_file(path)["1.weight"].shape == (16, 7)


@pytest.mark.parametrize(("horizon", "calendar", "window"), [(1, [], 7), (5, ["hour"], 2)])
def test_rolling_forward_follows_the_wave(readings, horizon, calendar, window):
    exported, *_ = train(readings, steps=400, horizon=horizon, calendar=calendar, window=window)
    found = exported.predict(readings, steps=12, latest=True)

    assert found["ahead"].to_list() == list(range(1, 13))
    np.testing.assert_allclose(found["prediction"], [level(239 + n) for n in range(1, 13)], atol=2)


def test_steps_that_need_unknown_futures_are_refused(readings):
    exported, *_ = train(readings, features=["temp", "wind"], horizon=2)
    assert len(exported.predict(readings, steps=1, latest=True)) == 1
    with pytest.raises(BadInputError, match=r"future of wind.*data\.horizon = 3"):
        exported.predict(readings, steps=3)
    with pytest.raises(BadInputError, match="from 1 to"):
        exported.predict(readings, steps=0)


def test_predictions_come_in_the_unit_and_zone_of_the_file(readings, tmp_path):
    exported, *_ = train(readings, units={"temp": "°C"}, stride=5)
    american = write_readings(
        tmp_path / "us.csv", header="time,outside (°F),wind,sky", convert=lambda c: c * 1.8 + 32
    )
    read = {"columns": {"temp": "outside"}, "time_zone": "America/New_York"}
    celsius, fahrenheit = exported.predict(readings), exported.predict(american, read=read)

    np.testing.assert_allclose(
        fahrenheit["prediction"], celsius["prediction"] * 1.8 + 32, rtol=1e-5
    )
    assert fahrenheit["unit"][0] == "°F"
    assert fahrenheit["time"][-1].astimezone(UTC) == (START + timedelta(hours=245)).replace(
        tzinfo=UTC
    )


def test_each_group_is_named_and_has_its_own_latest(readings, tmp_path):
    rows = pl.read_csv(readings)
    two = pl.concat(
        [rows.with_columns(site=pl.lit("b")), rows[:100].with_columns(site=pl.lit("a"))]
    )
    two.sort("time").write_csv(path := tmp_path / "two.csv")
    found = train(path, group="site")[0].predict(path, latest=True)

    assert found.select("group", "from").rows() == [
        ("a", START + timedelta(hours=99)),
        ("b", START + timedelta(hours=239)),
    ]


def test_labels_are_given_for_rows_without_any(readings, tmp_path):
    exported, *_ = train(readings, "classify", steps=200, target="sky", time=[], step=None)
    rows = pl.read_csv(readings)
    rows.drop("sky").write_csv(path := tmp_path / "unlabelled.csv")
    found = exported.predict(path)

    assert found["line"].to_list() == list(range(8, 242))
    assert found["prediction"].to_list() == rows["sky"][6:].to_list()
    assert {row["prediction"] for row in csv.DictReader(io.StringIO(to_csv(found)))} == {
        "'=sun",
        "rain",
    }
    with pytest.raises(BadInputError, match="no steps ahead"):
        exported.predict(path, steps=2)


def test_spreadsheets_get_numbers_as_numbers_and_formulas_as_text():
    table = pl.DataFrame({"@a": ["-1", "-1+cmd", " =1", None], "b": [-1.5, 0, 1, 2]})
    assert to_csv(table).splitlines() == ["'@a,b", "-1,-1.5", "'-1+cmd,0.0", "' =1,1.0", ",2.0"]


def test_too_few_readings_are_explained(readings, tmp_path):
    with pytest.raises(BadInputError, match="no run of 7 steps with a reading of each of temp"):
        train(readings)[0].predict(write_readings(tmp_path / "short.csv", count=6))


def test_saving_replaces_nothing_unasked(readings, tmp_path):
    exported, *_ = train(readings)
    (tmp_path / "v1.2.onnx").write_text("mine")
    with pytest.raises(BadInputError, match=r"v1\.2\.onnx exists"):
        exported.save(tmp_path / "v1.2")
    assert not (tmp_path / "v1.2.safetensors").exists()
    assert exported.save(tmp_path / "v1.2", replace=True)[1].stat().st_size > 1000


def test_other_files_are_refused(readings, tmp_path):
    [path] = train(readings)[0].save(tmp_path / "wave", onnx=False)
    with safe_open(path, "np") as file:
        card = json.loads(file.metadata()["fedsense"])
    weights, other = load_file(path), tmp_path / "other"
    for tensors, changes, message in [
        (weights | {"1.bias": np.zeros(3, np.float32)}, {}, "do not fit"),
        (weights | {"1.bias": np.full(16, np.nan, np.float32)}, {}, "do not fit"),
        (weights, {"format": "fedsense-export/3"}, "fedsense-export/2"),
    ]:
        save_file(tensors, other, {"fedsense": json.dumps(card | changes)})
        with pytest.raises(BadInputError, match=message):
            load(other)
    other.write_bytes(path.read_bytes()[:-9])
    for wrong in (other, readings):
        with pytest.raises(BadInputError, match="not a whole"):
            load(wrong)
