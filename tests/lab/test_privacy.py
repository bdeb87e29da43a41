import numpy as np
import pytest

from fedsense_benchmarks.privacy.cost import trade_off
from fedsense_benchmarks.privacy.inversion import Inversions
from fedsense_benchmarks.privacy.leakage import LeakageAttacks
from fedsense_lab.simulation import simulate

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

FEATURES = [f"x{at}" for at in range(40)]
TASK = f"""
name = "Coins"
kind = "classify"
rounds = 2
data = {{features = {FEATURES}, target = "y", reference = "0.csv", reference_rows = 50}}
model = {{hidden = [128]}}
train = {{lr = 0.01, steps = 10}}
fleet = {{files = "*.csv"}}
"""


@pytest.fixture
def task(tmp_path):
    """The labels are random, so whatever a model learns of them it has memorised."""
    rng = np.random.default_rng(0)
    for number in range(6):
        rows = np.c_[rng.normal(size=(100, 40)), rng.integers(2, size=100)]
        header = ",".join([*FEATURES, "y"])
        np.savetxt(tmp_path / f"{number}.csv", rows, "%.3g", ",", header=header, comments="")
    (tmp_path / "task.toml").write_text(TASK)
    return tmp_path / "task.toml"


def test_inversion_works_on_a_plain_update_and_not_under_noise_or_masks(task):
    found = {
        (it.mode, it.seen): it.recovered for it in LeakageAttacks(task, []).inversions(8, batch=3)
    }
    assert found["plain", "the upload"] == found["central", "the upload"] > 0.9
    assert found["local", "the upload"] == found["masked", "the upload"] == 0
    assert found["central", "the model"] == 0


def test_inversion_recovers_inputs_without_the_floor_and_none_with_it(task):
    overrides = ["model.hidden=[32]", "fleet.partition='random'", "fleet.size=2"]
    study = Inversions(task, overrides, trials=1, iterations=300)
    control, *held = study.results(["no-floor", "as-published", "one-step"], ["first"])
    assert (control["inputs"], control["analytic"], control["optimised"]) == (2, 2, 2)
    assert control["by_chance"] == 0
    for each in held:
        assert (each["inputs"], each["recovered"]) == (128, 0)


def test_noise_and_masks_blunt_membership_inference(task):
    areas = {(it["mode"], it["seen"]): it["auc"] for it in LeakageAttacks(task, []).membership(1)}
    assert areas["plain", "the upload"] > 0.85
    assert max(areas["local", "the upload"], areas["masked", "the upload"]) < 0.7
    assert areas["central", "the last model"] < 0.7


@pytest.mark.parametrize(
    ("mode", "option"),
    [("local", "clip=1"), ("local", "unit='reading'"), ("central", "clipping='adaptive'")],
)
def test_a_result_gives_the_epsilon_that_was_spent(task, mode, option):
    overrides = ["model.hidden=[32]", "train.batch_size=1000", f"privacy.{option}"]
    plain, private = trade_off(task, overrides, mode, [3], simulate)
    assert plain["epsilon"] is None
    assert 2.95 < private["epsilon"] <= 3
