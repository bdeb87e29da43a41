"""Training methods, as a user types them."""

import pytest

from fedsense.errors import BadInputError
from fedsense.spec.task_file import read_task_file
from fedsense.wire.layout import EVIDENCE
from fedsense_benchmarks.models.trainers import measure_method
from fedsense_lab.demo import write_demo
from fedsense_lab.fleet import assemble_fleet

SMALL = ["fleet.size=4", "fleet.attackers=[]", "train.steps=10", "rounds=3"]


def settings(*changes):
    return [part for change in (*SMALL, *changes) for part in ("--set", change)]


def test_pretraining_and_then_federating_is_the_same_on_a_platform(cli, platform, tmp_path):
    weather = write_demo(tmp_path)
    alone = settings('model.type="gru"', "fleet.size=1", 'fleet.partition="random"')
    first = cli("simulate", weather, "--json", "--export", tmp_path / "start", *alone)
    changes = settings(
        'model={type="gru", pretrained="start.safetensors"}',
        'sharing="head"',
        'trainer.name="loadaboost"',
        'data.shared="JFK.csv"',
        "data.shared_rows=100",
        "stopping={patience=1, min_gain_percent=100}",
    )
    real = cli("run", weather, "--json", "--home", platform.home, *changes)
    simulated = cli("simulate", weather, "--json", *changes)

    assert (first.status, real.status, simulated.status) == (0, 0, 0), first.stderr + real.stderr
    assert real.json["model_sha256"] == simulated.json["model_sha256"]
    assert (real.json["audit"], real.json["rounds"]) == ("pass", 2)
    # Each update also carries its evidence, whatever part of the model is shared.
    sizes = assemble_fleet(read_task_file(weather, SMALL)).draft.model.sizes
    evidence = 2 * sum(sizes[name] for name in EVIDENCE)
    heads, whole = real.json["upload_bytes"][0], first.json["upload_bytes"][0]
    assert heads - 4 * evidence < (whole - evidence) / 2


def test_only_a_simulation_takes_shared_examples_from_the_participants(tmp_path):
    task = read_task_file(write_demo(tmp_path), [*SMALL, "data.shared_rows=100"])
    assert assemble_fleet(task, simulated=True).draft.shared
    with pytest.raises(BadInputError, match="need both"):
        assemble_fleet(task)


def test_fedfs_hears_from_a_straggler_whom_the_same_deadline_loses(tmp_path):
    weather = write_demo(tmp_path)
    slow = [*SMALL, "deadline=20", "fleet.devices=[{count=3, train=4}, {train=40}]"]
    plain, hurried = (measure_method(weather, slow, name, 1) for name in ("fedavg", "fedfs"))
    assert (plain["updates"], hurried["updates"]) == (9, 12)
    assert hurried["clock_seconds"] < 0.7 * plain["clock_seconds"]
