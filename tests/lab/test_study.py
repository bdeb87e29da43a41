"""`fedsense study`, on a year of readings whose seasons follow different laws."""

from dataclasses import replace

import numpy as np
import pytest

from fedsense.errors import BadInputError, FedsenseError
from fedsense.spec.task_file import read_task_file
from fedsense.training.local_training import LocalTraining
from fedsense_lab.study import arms
from fedsense_lab.study.plan import Study
from fedsense_lab.study.search import best_run, hold_out
from fedsense_lab.study.trial import run_trial

TASK = """
name = "Costs $x^$"
kind = "forecast"
rounds = 4
[data]
time = "time"
features = ["level"]
target = "level"
window = 4
reference_rows = 100
[model]
hidden = [16]
[train]
lr = 0.01
steps = 10
[fleet]
files = "*.csv"
partition = "season"
test_share = 0.5
size = 4
[study]
seeds = 1
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    steps = np.arange(2 * 365 * 2)
    for site in range(3):
        noise = np.random.default_rng(site).normal(0, 0.05, len(steps))
        levels = np.sin(steps) + 3 * np.sin(steps * np.pi / 365) + noise
        rows = (f"{1_767_225_600 + 43_200 * at},{level}" for at, level in enumerate(levels))
        (folder / f"site-{site}.csv").write_text("\n".join(["time,level", *rows]))
    (folder / "task.toml").write_text(TASK)
    return folder / "task.toml"


def planned(file, *changes):
    return Study.of(read_task_file(file, changes))


def test_the_command_compares_each_partition_and_draws_them(cli, file, tmp_path):
    flags = ["--partition", "season", "--partition", "file", "--seeds", "2", "--home", tmp_path]
    found = cli("study", file, "--json", "--set", "study.lr=[0.01]", *flags).json
    assert found["federated"] == found["partitions"]["season"]["federated"]
    for each in found["partitions"].values():
        assert each["federated"]["score"] < each["baseline"] > each["centralised"]["score"]
        assert len(set(each["local"]["scores"])) == 2
        assert each["local"]["bytes_up"] == 0 < each["federated"]["bytes_up"]
    seasonal, sites = (found["partitions"][name]["participants"] for name in ("season", "file"))
    assert len({each["federated"] for each in seasonal}) == 1
    assert len({each["federated"] for each in sites}) == len(sites) == 3
    for each in seasonal:
        assert each["gain"] == pytest.approx(1 - each["federated"] / each["local"])
        assert each["gain_in_season"] != each["gain"]
    assert (tmp_path / "studies" / "task.png").read_bytes().startswith(b"\x89PNG")


def test_the_test_examples_have_no_say_in_the_models(file):
    fleet = planned(file).fleets["season"]
    other = replace(fleet, test=replace(fleet.test, targets=-fleet.test.targets))
    first, second = (run_trial(each, [1e-5, 0.01], {}, print) for each in (fleet, other))
    assert first.site_scores[0].scores_by_arm != second.site_scores[0].scores_by_arm
    for key, run in first.runs.items():
        assert run.lr == 0.01
        assert np.array_equal(run.step.model["weights"], second.runs[key].step.model["weights"])


def test_a_backbone_that_stays_at_home_is_tested_with_the_shared_head(file):
    fleet = planned(file, 'sharing="train-all-share-head"').fleets["season"]
    site_scores = run_trial(fleet, [0.01], {}, print).site_scores
    assert len({site.scores_by_arm["federated"] for site in site_scores}) == 4
    assert len({site.scores_by_arm["centralised"] for site in site_scores}) == 1


@pytest.mark.parametrize("topology", ["forks", "coalitions"])
def test_a_topology_with_several_models_is_studied_too(file, topology):
    study = planned(
        file, f'topology="{topology}"', 'fleet.partition="file"', "fleet.size=3", "study.lr=[0.01]"
    )
    [found] = study.comparisons(print)
    assert found.federated.score < found.baseline > found.local.score


def test_only_the_federation_pays_for_privacy(file):
    plain, private = (
        planned(file, *changes).fleets["season"] for changes in ([], ['privacy.mode="local"'])
    )
    for arm, same in ((arms.centralised, True), (arms.federated, False)):
        first, second = (next(arm(fleet)).model["weights"] for fleet in (plain, private))
        assert np.array_equal(first, second) == same


def test_every_arm_trains_on_the_shared_examples(file, monkeypatch):
    fleet, sizes = planned(file, "data.shared_rows=30").fleets["season"], []
    monkeypatch.setattr(
        LocalTraining, "run", lambda training, on_step: sizes.append(len(training.dataset))
    )
    next(arms.local(fleet, fleet.sites[0]))
    next(arms.centralised(fleet))
    own = [len(site.train) for site in fleet.sites]
    assert sizes == [own[0] + 30, sum(own) + 30]


def test_every_arm_takes_as_many_steps(file, monkeypatch):
    fleet, taken = planned(file).fleets["season"], []
    monkeypatch.setattr(
        LocalTraining, "run", lambda training, on_step: taken.append(training.steps)
    )
    for site in fleet.sites:
        list(arms.local(fleet, site))
    assert sum(taken) == 4 * 4 * 10
    list(arms.centralised(fleet))
    assert sum(taken) == 2 * 4 * 4 * 10


def test_validation_examples_are_runs_that_nobody_trains_on(file):
    examples = planned(file).fleets["season"].sites[0].train
    train, held = hold_out(examples.take(np.random.default_rng(0).permutation(len(examples))))
    assert sorted([*train.starts, *held.starts]) == sorted(examples.starts)
    assert len(held) == pytest.approx(len(examples) / 8, rel=0.1)
    assert np.count_nonzero(np.diff(np.isin(np.sort(examples.starts), held.starts))) == 10


def test_round_robin_gives_neighbouring_examples_to_different_participants(file):
    sites = planned(file, 'study.partitions=["turns"]').fleets["turns"].sites
    assert np.all(np.diff([site.train.times[0] for site in sites]) > np.timedelta64(0, "s"))
    assert sites[-1].train.times[0] < sites[0].train.times[1]


def test_a_rate_that_diverges_is_passed_over_unless_it_is_the_only_one(file):
    fleet = planned(file, 'train.optimizer="sgd"').fleets["season"]
    assert {run.lr for run in run_trial(fleet, [0.01, 10], {}, print).runs.values()} == {0.01}
    with pytest.raises(FedsenseError, match="diverged at each"):
        run_trial(fleet, [10], {}, print)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("study.seed=2", "did you mean 'seeds'"),
        ('study.partitions=["season", "dirichlet"]', "needs a task with labels"),
        ("study.lr=[0]", "study.lr"),
    ],
)
def test_a_study_that_cannot_be_done_is_refused_before_it_starts(file, change, said):
    with pytest.raises(BadInputError, match=said):
        planned(file, change)


def test_a_long_task_still_finds_a_model_that_is_best_early():
    def train(lr):
        return (arms.Step({"round": number}) for number in range(1, 401))

    run = best_run(train, [0.1], 400, lambda step: abs(step.model["round"] - 20))
    assert abs(run.rounds - 20) <= 3
