"""False data in the IEEE 14-bus grid, from its simulation to a federated detector."""

import numpy as np
import onnxruntime
import polars as pl
import pytest

from fedsense.data.loading import load_inputs
from fedsense.export import load
from fedsense.templates import template
from fedsense_lab.grid.network import INTACT, Network

SHORT = ["rounds=3", "train.steps=80", "data.reference_rows=200"]


def settings(*changes):
    return [part for change in changes for part in ("--set", change)]


@pytest.fixture(scope="module")
def network():
    return Network(14)


@pytest.fixture(scope="module")
def task(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    pl.DataFrame({"kW": 3 + np.sin(np.arange(6000) / 23)}).write_csv(folder / "loads.csv")
    command = ["example-data", "grid", "loads.csv", "data/ieee14", "--column", "kW"]
    assert cli(*command, cwd=folder).status == 0
    assert "not empty" in cli(*command, cwd=folder).stderr
    (folder / "task.toml").write_text(template("false-data").text)
    return folder / "task.toml"


def record(task, name):
    return pl.read_parquet(task.parent / "data" / "ieee14" / f"{name}.parquet")


def test_the_flows_are_the_test_systems_known_dc_solution(network):
    injections = (network.generation - network.loads)[None]
    assert network.measure(injections, INTACT)[0, 14:16] == pytest.approx([147.84, 71.16], abs=0.01)
    # Without the line from bus 1 to bus 2, all of bus 1's power takes the other.
    assert network.measure(injections, 0)[0, 14:16] == pytest.approx([0, 219])
    assert len(network.harmless_outages()) == 19


def test_the_residual_test_misses_the_attacks_and_catches_a_crude_one(network, task):
    rows = record(task, "site-1").filter(pl.col("size") > 0)
    readings, outages = rows[network.meters].to_numpy().astype(float), rows["outage"].to_numpy() - 1
    assert len(set(outages)) > 5
    assert np.mean(network.residuals(readings, outages) > network.residual_limit) < 0.02
    readings[:, 12] += 2.4  # The least that any attack adds, on one meter alone.
    assert np.mean(network.residuals(readings, outages) > network.residual_limit) > 0.99


def test_no_set_of_buses_that_is_tested_was_attacked_in_training(task):
    trained = {
        at for name in ("site-1", "site-2", "reference") for at in record(task, name)["attacked"]
    }
    tested = set(record(task, "test")["attacked"])
    assert len(tested - trained) > 20
    assert not any("+" in buses for buses in tested & trained)
    harmless = record(task, "test").filter(attacked="none")
    assert harmless["outage"].max() > 0
    assert harmless["swing"].any()


def test_the_detector_is_paid_for_audited_and_exported(cli, platform, task, tmp_path):
    changes = settings(*SHORT, "data.window=2", 'fleet.attackers=[{attack="label-flip"}]')
    ran = cli("run", task, "--json", "--home", platform.home, "--export", tmp_path / "m", *changes)
    assert ran.status == 0, ran.stderr
    assert ran.json["audit"] == "pass"
    assert ran.json["score"] > ran.json["baseline"]

    model, test = load(tmp_path / "m.safetensors"), task.parent / "data/ieee14/test.parquet"
    predicted = model.predict(test)
    windows = load_inputs(test, model.card.settings.data).inputs()
    [odds] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"readings": windows})
    labels = np.array(model.card.data_schema.labels)
    assert ["+".join(labels[row > 0.5]) or "none" for row in odds] == [*predicted["prediction"]]
    sure = np.maximum(odds, 1 - odds).prod(axis=1)
    np.testing.assert_allclose(predicted["confidence"], sure, rtol=1e-4)


def test_the_benchmark_sets_detectors_beside_chance(cli, task):
    changes = settings(*SHORT, "fleet.rows=600", "data.window=1")
    found = cli("bench", "false-data", task, "--json", *changes).json["detectors"]
    assert found["residual"]["AUC"] == pytest.approx(0.5, abs=0.05)
    for name in ("federated", "QDA", "SVM", "tree"):
        assert found[name]["AUC"] > 0.6
        assert found[name]["recall at 50% to 100%"] > found[name]["recall at 2% to 5%"]
    assert {"logistic", "LDA"} < found.keys()
