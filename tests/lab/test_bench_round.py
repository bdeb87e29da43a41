import pytest

from fedsense_benchmarks.system.rounds import measure_peers, measure_round
from fedsense_benchmarks.workloads import untrained
from fedsense_ops.operators import acting_as


def test_a_round_is_split_into_stages_that_add_up_to_it(platform):
    workload = untrained(agents=3, hidden=8)
    with acting_as(platform.settings, "bench") as operator:
        figures = measure_round(operator, workload, rounds=1, warm_up=1)

    assert (figures["accepted"], figures["fewest_updates"]) == (1, 3)
    assert all(seconds > 0 for seconds in figures["stages"].values())
    assert sum(figures["stages"].values()) == pytest.approx(figures["seconds"], abs=0.05)
    # The plain loop only averages, with no HTTP, chain or IPFS.
    assert measure_peers(workload, 1, 1, None, ())["plain loop"] < figures["seconds"]
