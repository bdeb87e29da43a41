"""A whole audited round, beside Flower's unaudited one and a plain loop."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedsense.api import RoundInfo
from fedsense.data.examples import Examples
from fedsense_benchmarks.flower import Flower
from fedsense_benchmarks.peers import plain
from fedsense_benchmarks.peers.job import Job
from fedsense_benchmarks.workloads import Workload
from fedsense_client import Platform

_BRIGHTEST = 255
_STAGES = ("select", "collect", "unseal", "measure", "sum", "record", "ipfs", "chain")


def measure_round(
    platform: Platform,
    workload: Workload,
    rounds: int,
    warm_up: int,
    on_round: Callable[[int], None] = lambda done: None,
) -> dict[str, Any]:
    """Each agent has a process of its own."""
    return cycles(workload.run(platform, warm_up + rounds, workload.agents, on_round), warm_up)


def cycles(records: Sequence[RoundInfo], warm_up: int) -> dict[str, Any]:
    """Medians after the warm-up. A cycle runs from one settlement to the next."""
    measured = records[warm_up:]
    seconds = [now.settled_at - last.settled_at for last, now in pairwise(records[warm_up - 1 :])]
    stages = [
        dict.fromkeys(_STAGES, 0.0) | each.stages | {"select": cycle - each.seconds}
        for cycle, each in zip(seconds, measured, strict=True)
    ]
    return {
        "seconds": median(seconds),
        "each_round": seconds,
        "stages": {stage: median(each[stage] for each in stages) for stage in stages[0]},
        # An update that is refused is neither appraised nor summed, so it makes a round quicker.
        "accepted": sum(it.accepted for it in measured) / sum(it.selected for it in measured),
        "fewest_updates": min(each.updates for each in measured),
    }


def measure_peers(
    workload: Workload, rounds: int, warm_up: int, flower: Flower | None, runtimes: Sequence[str]
) -> dict[str, float]:
    """Median seconds of a round."""
    with TemporaryDirectory(prefix="fedsense-bench-") as folder:
        job = write_job(folder, workload.hidden, workload.agents, warm_up + rounds, workload.shares)
        seconds = {"plain loop": plain_loop(job)}
        if flower:
            seconds |= {f"flower {name}": flower.round_seconds(job, name) for name in runtimes}
    return {who: median(each[warm_up:]) for who, each in seconds.items()}


def write_job(
    folder: str, hidden: int, clients: int, rounds: int, shares: Sequence[Examples]
) -> Job:
    job = Job(folder, clients, rounds, hidden, trains=bool(shares))
    data: list[plain.Arrays] = [
        [share.inputs().reshape(len(share), -1) / _BRIGHTEST, share.targets.astype(np.int64)]
        for share in shares
    ]
    job.write(plain.arrays_of(plain.network(hidden)), data)
    return job


def plain_loop(job: Job) -> list[float]:
    model, trainers = job.initial_model(), [job.trainer(client) for client in range(job.clients)]
    job.note_round()
    for _ in range(job.rounds):
        model = plain.average([train(model) for train in trainers])
        job.note_round()
    return job.take_round_seconds()
