"""`fedsense bench data`, against a local server whose archives are laid out as the real ones."""

import io
import json
import threading
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import polars as pl
import pytest
from click.testing import CliRunner

from fedsense.errors import FedsenseError
from fedsense.spec.task_file import read_task_file
from fedsense_benchmarks.datasets import DATASETS
from fedsense_benchmarks.harness import DATA
from fedsense_cli.commands.bench import bench

SCENARIOS = DATA.parent / "scenarios"


def zipped(members):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, each in members.items():
            archive.writestr(name, each)
    return content.getvalue()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """`serve(name, content)` is then the only download that any data set has."""
    for name, dataset in DATASETS.items():
        monkeypatch.setitem(DATASETS, name, dataset._replace(downloads={}))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(name, content):
            (tmp_path / "download").write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}/download"
            DATASETS[name] = DATASETS[name]._replace(downloads={url: sha256(content).hexdigest()})

        yield offer
        server.shutdown()


def get(tmp_path, *names):
    command = ["data", *names, "--into", str(tmp_path / "data"), "--json"]
    return json.loads(CliRunner().invoke(bench, command, catch_exceptions=False).stdout)["datasets"]


def reference_of(scenario, tmp_path):
    task = read_task_file(SCENARIOS / f"{scenario}.toml")
    return task.settings.data, tmp_path / task.reference.relative_to(SCENARIOS / "..")


def test_stations_arrive_where_the_scenario_reads_them_and_only_once(serve, tmp_path):
    station = "PRSA_Data_20130301-20170228/PRSA_Data_Aotizhongxin_20130301-20170228.csv"
    inner = zipped({station: "PM2.5\n4\n"})
    serve("beijing_air", zipped({"PRSA2017_Data_20130301-20170228.zip": inner, "test.csv": "x"}))
    found = get(tmp_path)
    assert [name for name, each in found.items() if each["ready"]] == ["beijing_air"]
    assert "zenodo" in found["kelmarsh_wind"]["by_hand"]
    _, reference = reference_of("beijing", tmp_path)
    assert list(reference.parent.iterdir()) == [reference]
    assert pl.read_csv(reference).rows() == [(4,)]
    (tmp_path / "download").unlink()
    assert get(tmp_path, "beijing_air")["beijing_air"]["ready"]


def test_each_persons_trials_are_joined_in_the_scenarios_columns(serve, tmp_path):
    data, reference = reference_of("motion", tmp_path)
    header = ",".join(["", "attitude.roll", *data.features])
    trials = ["dws_1", "dws_11", "ups_12", "sit_13", "std_14", "wlk_15", "jog_16"]
    members = {
        f"A_DeviceMotion_data/{trial}/sub_{who}.csv": f"{header}\n0,9.0" + f",{who}.12345" * 9
        for trial in trials
        for who in range(1, 25)
    }
    serve("motionsense", zipped(members))
    get(tmp_path, "motionsense")
    table = pl.read_csv(reference)
    assert table.columns == [data.group, data.target, *data.features]
    assert table["trial"].to_list() == [11, 12, 13, 14, 15, 16]
    assert table.row(-1) == (16, "jogging", *[1.123] * 9)
    assert len(list(reference.parent.iterdir())) == 24


@pytest.mark.parametrize(("fault", "said"), [("altered", "does not match"), ("absent", "404")])
def test_a_bad_download_leaves_nothing_and_says_how_to_do_it_by_hand(serve, tmp_path, fault, said):
    serve("mnist", b"digits")
    (tmp_path / "download").unlink()
    if fault == "altered":
        (tmp_path / "download").write_bytes(b"other digits")
    with pytest.raises(FedsenseError, match=f"{said}.*cvdfoundation"):
        get(tmp_path, "mnist")
    assert list((tmp_path / "data").iterdir()) == []
