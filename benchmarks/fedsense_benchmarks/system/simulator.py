"""`simulate` on MNIST with skewed labels, beside a plain training loop on the same shares."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from fedsense.spec.task_file import TaskFile
from fedsense_benchmarks.peers.job import ROWS
from fedsense_benchmarks.system.rounds import plain_loop, write_job
from fedsense_benchmarks.workloads import SMALL_HIDDEN, mnist_file, task_settings
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate


def measure_simulation(mnist: Path, agents: int, rounds: int, repeats: int) -> dict[str, Any]:
    """The best of `repeats`, taking turns. Ours includes the filter, the payout and testing."""
    files = {"files": mnist_file(mnist).name, "test_files": mnist_file(mnist, "t10k").name}
    table = files | {"partition": "dirichlet", "size": agents, "rows": ROWS, "seed": 1}
    fleet = assemble_fleet(TaskFile(task_settings(SMALL_HIDDEN, rounds), mnist, None, table))
    shares = [site.train for site in fleet.active]
    ours, floor = [], []
    with TemporaryDirectory(prefix="fedsense-bench-") as folder:
        job = write_job(folder, SMALL_HIDDEN, len(shares), rounds, shares)
        plain_loop(job._replace(rounds=1))  # torch finishes loading when it first trains
        for _ in range(repeats):
            started = perf_counter()
            result = simulate(fleet)
            ours.append(perf_counter() - started)
            floor.append(sum(plain_loop(job)))
    return {
        "seconds": min(ours),
        "plain_loop_seconds": min(floor),
        "ratio": min(ours) / min(floor),
        "accuracy": result.score,
    }
