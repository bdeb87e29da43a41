"""Brings random faults on a running platform, and checks that nothing is lost, doubled or stuck."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from statistics import median
from typing import Any

from fedsense_benchmarks.chaos.deployment import Deployment
from fedsense_benchmarks.chaos.faults import FaultInjector


def run_chaos(
    deployment: Deployment,
    faults: Sequence[str],
    kills: int,
    seed: int,
    burst: int = 1,
    on_kills: Callable[[int], None] = lambda done: None,
) -> dict[str, Any]:
    """The seed fixes the faults and the waits, though not what each part is doing by then."""
    rng, done = random.Random(seed), Counter[str]()
    recoveries: list[tuple[float, list[str]]] = []
    with closing(FaultInjector(deployment, rng)) as injector:
        injector.begin_task()
        for chosen in bursts(rng, faults, kills, burst):
            for fault in chosen:
                injector.inject(fault)
            recoveries.append((injector.seconds_to_move(), chosen))
            done.update(chosen)
            on_kills(done.total())
        record = injector.finish()
    seconds = [each for each, _ in recoveries]
    return {
        "kills": dict(sorted(done.items())),
        "seconds_to_move_again": {"median": median(seconds), "longest": max(seconds)},
        "recoveries": [{"killed": chosen, "seconds": each} for each, chosen in recoveries],
        **record,
    }


def bursts(
    rng: random.Random, faults: Sequence[str], kills: int, largest: int
) -> Iterator[list[str]]:
    """Each kind of fault has its turn before any has another."""
    while kills:
        turns = iter(rng.sample(faults, min(len(faults), kills)))
        while chosen := list(islice(turns, largest)):
            kills -= len(chosen)
            yield chosen
