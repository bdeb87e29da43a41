"""Selectors and payout rules on a real platform, and their benchmarks at a small size."""

import numpy as np
import pytest

from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.spec.task_file import read_task_file
from fedsense_benchmarks.incentives.prices import measure_pricing
from fedsense_benchmarks.incentives.regret import measure_regret
from fedsense_benchmarks.incentives.rule_times import measure_crowds
from fedsense_benchmarks.incentives.selection import measure_coverage, measure_fedcs
from fedsense_benchmarks.incentives.value_curve import Curve, Trace, fit_curve
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.runner import run_fleet
from fedsense_lab.simulation import simulate
from fedsense_ops.operators import acting_as

TASK = """
name = "Levels"
kind = "classify"
rounds = 3
min_updates = 2
data = { features = ["a", "b"], target = "y", reference_rows = 100 }
model.hidden = [4]
train = { steps = 4, lr = 0.03 }
defence.name = "none"
fleet.files = "*.csv"
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Eight sensors, of which five share a cell."""
    folder = tmp_path_factory.mktemp("levels")
    for at in range(8):
        values, north = np.random.default_rng(at).normal(size=(200, 2)), 50 + max(at - 4, 0)
        rows = [f"{a:.3f},{b:.3f},{'high' if a > b else 'low'},{north}.5,3.5" for a, b in values]
        (folder / f"{at}.csv").write_text("\n".join(["a,b,y,lat,lon", *rows, ""]))
    (folder / "task.toml").write_text(TASK)
    return folder / "task.toml"


def run(platform, task, *changes):
    fleet = assemble_fleet(read_task_file(task, changes))
    with acting_as(platform.settings, f"crowds-{len(changes)}") as operator:
        result = run_fleet(fleet, operator, lambda done: None)
        cids = [each.report for each in operator.rounds(result.task)]
        return fleet, result, [Report.parse(operator.get(it, LARGEST_REPORT_BYTES)) for it in cids]


def test_coverage_with_fli_runs_as_it_simulates(platform, task):
    chosen = ('selection={name="coverage", places=5}', 'payout={name="fli", cost_cap=40}')
    devices = "fleet.devices=[{count=3, cost=30}, {least_reward=50}]"
    fleet, real, reports = run(platform, task, *chosen, devices)
    simulated = simulate(fleet)
    assert (real.model_sha256, real.members) == (simulated.model_sha256, simulated.members)
    (choosy,) = [site.address for site in fleet.sites if site.device.least_reward]
    assert any(choosy in report.selected for report in reports)
    assert not any(choosy in report.timings for report in reports)


def test_fedcs_outruns_drop_outs_and_a_menu_pays_by_the_platforms_clock(platform, task):
    chosen = (
        'selection={name="fedcs", places=7}',
        'payout.name="menu"',
        "deadline=200",
        "rounds=2",
    )
    devices = "fleet.devices=[{dropout=0.9999}, {count=3, item=3}, {train=0.5, item=2}]"
    fleet, result, reports = run(platform, task, *chosen, devices)
    devices = {site.address: site.device for site in fleet.sites}
    assert max(result.round_seconds) < 100
    assert (len(reports[0].selected), len(reports[0].receipts)) == (8, 7)
    pay = {devices[it.name].item: it.pay for it in reports[1].outcome.decision.verdicts}
    assert pay[None] < pay[2] < pay[3]
    (slow,) = [who for who, device in devices.items() if device.item == 2]
    assert reports[1].timings[slow].train_ms > 300


def test_the_benchmarks_find_each_rule_ahead_of_its_baseline(task):
    times = measure_fedcs(task, ["rounds=30"], places=3, target=0.9, seeds=1)
    assert times["fedcs"]["seconds"] < times["random"]["seconds"]
    assert measure_coverage(task, [], places=4, seeds=1)["coverage"]["gain"] > 0
    regret = measure_regret(task, ["rounds=6"], loads=[100], seeds=1)
    for figure in ("mean_regret", "deviation"):
        assert regret["fli, costs 100%"][figure] < regret["equal, costs 100%"][figure]
    assert {"selection coverage", "payout menu"} < measure_crowds([5]).keys()


def test_a_curve_is_recovered_from_its_own_rounds():
    true, levels = Curve(returns=0.4, half=2, ceiling=0.8), (0.1, 0.4, 0.9)
    runs = [np.full(20, level) for level in levels]
    found = fit_curve([Trace(it, true.gain(true.step(it).cumsum()), {}) for it in runs])
    assert vars(found) == pytest.approx(vars(true), rel=0.1)


def test_both_sides_learn_the_game(task):
    found = measure_pricing(task, ["rounds=6"], seeds=1, steps=500, worth=1)
    shares = {name: each["share_of_best"] for name, each in found["pricing"].items()}
    assert shares["random"] < 0.9 < min(shares["learned"], shares["owners, learned"])
    assert found["task"]["learned"]["tokens"] < found["task"]["full"]["tokens"]
