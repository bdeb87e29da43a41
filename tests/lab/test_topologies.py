"""Fleets that fork or form coalitions, in `simulate` and `run`."""

import numpy as np
import pytest
import requests
import tomli_w

from fedsense.errors import BadInputError, NotFoundError
from fedsense.spec.task_file import read_task_file
from fedsense.topologies.forks.delegates import delegate_seeds
from fedsense.wire.cluster_models import ClusterModels, is_delegate
from fedsense_benchmarks.models.topologies import measure_coalitions, measure_forks
from fedsense_cli.commands.lab import run_and_audit
from fedsense_client import Platform
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate
from tests.node.homes import SETTINGS, write_home


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """Five close together, two a long way off, and one alone."""
    folder = tmp_path_factory.mktemp("homes")
    for number in range(8):
        write_home(folder / f"home-{number}.csv", number)
    places = [[east, 0] for east in (0, 10, 20, 30, 40, 5000, 5010, 9000)]
    fleet = {"files": "home-*.csv", "places": places}
    (folder / "task.toml").write_text(tomli_w.dumps(SETTINGS | {"rounds": 8, "fleet": fleet}))
    return folder / "task.toml"


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Three labels, by which of three readings is largest. Populations shift them."""
    folder = tmp_path_factory.mktemp("crowd")
    readings = np.random.default_rng(1).normal(size=(4000, 3))
    rows = [f"{a:.3f},{b:.3f},{c:.3f},{'xyz'[np.argmax([a, b, c])]}" for a, b, c in readings]
    (folder / "all.csv").write_text("\n".join(["a,b,c,label", *rows, ""]))
    task = {
        "name": "Largest",
        "kind": "classify",
        "rounds": 8,
        "topology": "forks",
        "data": {"features": ["a", "b", "c"], "target": "label", "reference_rows": 200},
        "model": {"hidden": [32]},
        "train": {"optimizer": "sgd", "lr": 0.2, "steps": 10},
        "fleet": {"files": "all.csv", "partition": "random", "size": 12},
    }
    (folder / "task.toml").write_text(tomli_w.dumps(task))
    return folder / "task.toml"


PLANTED = "fleet.populations.count=3"


def fleet_of(file, *overrides, **options):
    return assemble_fleet(read_task_file(file, overrides), **options)


def test_forks_find_planted_groups_and_beat_fedavg(crowd):
    found = measure_forks(crowd, [PLANTED], seed=1)
    assert found["as_planted"]
    assert found["accuracy"]["own_group"] > 0.9 > 0.5 > found["accuracy"]["fedavg_unfiltered"]


def test_one_population_does_not_fork_and_learns_as_fedavg_does(crowd):
    found = measure_forks(crowd, [], seed=1)
    assert found["groups"] == 1
    assert found["accuracy"]["merged"] == pytest.approx(found["accuracy"]["fedavg"])


def test_attackers_who_act_alike_are_not_paid_for_founding_a_group(crowd):
    result = simulate(fleet_of(crowd, 'fleet.attackers=[{attack="sign-flip", count=4}]'))
    assert result.attackers_accepted < 0.1
    assert result.topology.merged_score > 0.9


def test_the_main_model_learns_from_every_group_before_the_merge(crowd):
    """Each population has one label, so a model of any one group gets a third right."""
    classes = ['fleet.populations.differ="classes"', "fleet.size=30", "topology.merge_percent=1"]
    fleet = fleet_of(crowd, PLANTED, *classes, all_take_part=True)
    result = simulate(fleet)
    assert ClusterModels.of(result.model).merged == 0
    assert result.topology.merged_score > 0.6


def test_each_group_sends_a_third_of_its_members_if_it_can_spare_them():
    groups = [[f"0x{size:020}{at:020}" for at in range(size)] for size in (4, 5, 10, 12)]
    for rounds in range(1, 20):
        drawn = zip(groups, delegate_seeds(groups, rounds, 3, 0), strict=True)
        assert [sum(is_delegate(who, seed) for who in each) for each, seed in drawn] == [0, 1, 3, 4]
    assert delegate_seeds(groups[:2], 1, 3, 0) == [0, 0]


def test_forks_run_as_they_simulate(platform, crowd, cli, tmp_path):
    """Groups are large enough to send delegates in round 3, and merge in round 4."""
    fleet = fleet_of(crowd, PLANTED, "rounds=4", "fleet.size=18", "topology.min_members=2")
    real, simulated = run_and_audit(platform.settings, fleet), simulate(fleet)
    assert (real.audit, real.model_sha256) == ("pass", simulated.model_sha256)
    assert real.members == simulated.members
    client = Platform(platform.url)
    assert len({client.export(real.task, group=it).card.model for it in (None, 0, 1, 2)}) == 4
    with pytest.raises(NotFoundError, match="groups 0 to 2"):
        client.export(real.task, group=3)
    said = cli("task", "export", real.task, "--url", platform.url, "-o", tmp_path, "--no-onnx")
    assert "--group N" in said.stdout
    assert 'id="groups"' in requests.get(f"{platform.url}/explorer/tasks/{real.task}").text


def test_edges_run_as_they_simulate(platform, crowd):
    fleet = fleet_of(crowd, 'topology="edge"', "rounds=2", "fleet.size=6")
    real, simulated = run_and_audit(platform.settings, fleet), simulate(fleet)
    assert (real.audit, real.model_sha256) == ("pass", simulated.model_sha256)


def test_coalitions_save_money_and_learn_nearly_as_well_as_fedavg(homes):
    found = measure_coalitions(homes, [], seed=1, sizes=[30])
    assert sorted(found["coalitions"].split()) == ["1", "2", "5"]
    assert found["stable"]
    assert found["mse"]["peers"] < 1.05 * found["mse"]["fedavg"] < found["mse"]["persistence"]
    for cost in found["daily_cost"].values():
        assert cost["coalitions"] < min(cost["alone"], cost["as_one"])


def test_coalitions_refuse_a_target_in_other_units(homes):
    with pytest.raises(BadInputError, match="in kW, and it is in MW"):
        fleet_of(homes, f'data.units={{{SETTINGS["data"]["target"]}="MW"}}')


def test_peers_screen_out_an_attacker(homes):
    close = ["fleet.size=5", "fleet.places=[]", "fleet.spacing=10"]
    clean = simulate(fleet_of(homes, *close))
    attacked = simulate(fleet_of(homes, *close, 'fleet.attackers=[{attack="sign-flip"}]'))
    [attacker] = [each.name for each in attacked.members if each.attack]
    # Only its card is accepted, and its first model, which has no course to point against.
    assert attacked.attackers_accepted <= 2 / 8
    for before, after in zip(clean.sites, attacked.sites, strict=True):
        assert after.name == attacker or after.score < 1.1 * before.score


def test_coalitions_run_as_they_simulate(platform, homes):
    fleet = fleet_of(homes, "rounds=3")
    real, simulated = run_and_audit(platform.settings, fleet), simulate(fleet)
    assert (real.audit, real.model_sha256) == ("pass", simulated.model_sha256)
    assert real.members == simulated.members
    assert [each.rejected for each in real.members] == [0] * 7 + [2]
