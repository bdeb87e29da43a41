import pytest

from fedsense_benchmarks.system.rounds import measure_peers, measure_round
from fedsense_benchmarks.workloads import untrained
from fedsense_ops.operators import acting_as


def test_a_round_is_split_into_stages_that_add_up_to_it(platform):
    workload = untrained(agents=3, hidden=8)
    with acting_as(platform.settings, "bench") as operator:
        figures = measure_round(operator, workload, rounds=1, warm_up=1)

    assert (figures["accepted"], figures["fewest_updates"]) == (1, 3)
    # The benchmark starts each stage at 0, so one that the platform no longer times would stay so.
    assert all(figures["stages"].values())
    assert sum(figures["stages"].values()) == pytest.approx(figures["seconds"], abs=0.05)
    assert list(measure_peers(workload, 1, 1, None, ())) == ["plain loop"]
