"""Bounds, angles and nearly constant columns, from training through to ONNX."""

import numpy as np
import pytest
import torch

from fedsense.data.loading import load_examples
from fedsense.privacy.local import steps_in_unit, steps_per_reading
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.training.problem import Problem
from tests.core.data.reading import hours
from tests.core.export.test_onnx import run, windows
from tests.core.export.trained import train


def write(path, **columns):
    rows = zip(hours(len(next(iter(columns.values())))), *columns.values(), strict=True)
    lines = [",".join(map(str, row)) for row in (("time", *columns), *rows)]
    path.write_text("\n".join([*lines, ""]))
    return path


def test_forecasts_keep_within_inferred_bounds_in_predict_and_in_onnx(tmp_path):
    path = write(tmp_path / "a.csv", power=(900 * np.sin(np.arange(240) / 3.82)).clip(0))
    exported, *_ = train(path, features=["power"], target="power", horizon=3)
    found = exported.predict(path)["prediction"].to_numpy().reshape(-1, 3)

    assert found.min() == exported.predict(path, steps=9)["prediction"].min() == 0
    in_onnx = run(exported.to_onnx(), readings=windows(exported, path).inputs())
    assert in_onnx.min() == 0
    np.testing.assert_allclose(in_onnx, found, atol=0.01)


def test_an_angle_is_forecast_and_scored_on_the_circle(tmp_path):
    path = write(tmp_path / "a.csv", heading=(5 + 30 * np.arange(240)) % 360)
    exported, definition, _ = train(path, steps=100, features=["heading"], target="heading")
    examples = load_examples(path, definition.settings.data)
    kind = Problem(definition.settings, definition.data_schema).kind

    assert kind.baseline(examples) == 30**2
    assert kind.losses(torch.tensor([[4.5]]), torch.tensor([[-3.5]])) == 0
    ahead = exported.predict(path, steps=3, latest=True)["prediction"]
    np.testing.assert_allclose(ahead, [5, 35, 65], atol=3)
    in_onnx = run(exported.to_onnx(), readings=examples.inputs(), last=examples.targets[:, :1])
    np.testing.assert_allclose(in_onnx, examples.targets[:, 1:], atol=3)


@pytest.mark.parametrize(
    ("reference", "elsewhere"),
    [
        (np.r_[0.1, np.zeros(239)], 12),
        (np.tile([0.1, *np.zeros(19)], 12), 12),
        (1013 + np.sin(np.arange(240)) / 100, 990),
    ],
)
def test_a_nearly_constant_feature_stays_small_at_another_site(tmp_path, reference, elsewhere):
    temp = np.sin(np.arange(240) / 4)
    path = write(tmp_path / "a.csv", temp=temp, other=reference)
    exported, definition, _ = train(path, steps=1, features=["temp", "other"], calendar=["season"])
    site = write(tmp_path / "b.csv", temp=temp, other=np.full(240, elsewhere))
    examples = windows(exported, site)

    kind = Problem(definition.settings, definition.data_schema).kind
    assert kind.dataset(examples).inputs().abs().max() == 3
    assert min(definition.data_schema.inputs.spread[2:]) == 0.5
    in_onnx = run(exported.to_onnx(), readings=examples.inputs())
    np.testing.assert_allclose(in_onnx[:, 0], exported.predict(site)["prediction"], atol=1e-5)


@pytest.mark.parametrize(("quantity", "minutes"), [("amount", 45), ("counter", 60)])
def test_a_reading_changes_no_more_steps_than_local_privacy_counts(tmp_path, quantity, minutes):
    rng, path = np.random.default_rng(0), tmp_path / "a.csv"
    data = {"time": "time", "step": "1h", "features": "x", "target": "x", "max_gap": 0}
    data |= {"quantities": {"x": quantity}}
    settings = TaskSettings.parse({"name": "a", "kind": "forecast", "data": data})
    times = 1_700_001_000 + 60 * minutes * np.delete(np.arange(60), [29, 31])
    values = rng.integers(4, 9, len(times))
    values = values.cumsum() if quantity == "counter" else values

    def steps(own):
        path.write_text("\n".join(["time,x", *map("{},{}".format, times, own), ""]))
        return load_examples(path, settings.data).readings[:, 0]

    before, reach = steps(values), steps_per_reading(settings.data, ReadOptions())
    for at in range(26, 33):
        after = steps(values + (np.arange(len(values)) == at))
        changed = np.flatnonzero(~np.isclose(before, after, equal_nan=True))
        assert not len(changed) or np.ptp(changed) < reach == steps_in_unit(settings)


def test_a_draft_of_format_1_keeps_its_noise(readings):
    _, definition, _ = train(readings, steps=1, totals=["temp"])
    released = definition.model_copy(update={"format": 1}).to_bytes()
    assert steps_in_unit(definition.settings) == 3
    assert steps_in_unit(TaskDefinition.parse(released).settings) == 1
