import numpy as np

from fedsense_benchmarks.incentives.bonus import measure_bonus
from fedsense_benchmarks.system import aggregation

TASK = """
name = "Signs"
kind = "classify"
rounds = 3
data = {features = ["x"], target = "y", reference = "0.csv"}
train = {lr = 0.02, steps = 10}
fleet = {files = "*.csv"}
"""


def test_no_kernel_copies_all_the_updates(monkeypatch):
    monkeypatch.setattr(aggregation.time, "sleep", lambda seconds: None)
    rules = aggregation.measure_kernels(updates=40, size=250_000, repeats=1)["rules"]
    assert list(rules) == ["fedavg", "multi-krum", "median", "trimmed-mean", "default"]
    assert max(rule["extra_memory"] for rule in rules.values()) < 1


def test_a_bonus_for_clearly_better_labels_is_stable(tmp_path):
    rng = np.random.default_rng(0)
    for number, wrong in enumerate([0, 0, 0.3, 0.9]):
        rows = [f"{x:.3f},{int((x > 0) ^ (rng.random() < wrong))}" for x in rng.normal(size=300)]
        (tmp_path / f"{number}.csv").write_text("\n".join(["x,y", *rows]))
    (tmp_path / "task.toml").write_text(TASK)

    figures = measure_bonus(tmp_path / "task.toml", rules=["shapley"], seeds=2)["shapley"]

    assert 0.7 <= figures["lowest"] < 0.95 < 1.02 < figures["highest"] <= 1.3
    assert figures["seeds"]["rank_correlation"] > 0.9
    assert figures["reference"]["rank_correlation"] > 0.9
    assert figures["reference"]["largest_change"] > 0
