"""How a platform's time and memory grow with participants, updates and rounds."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from time import time
from typing import Any, NamedTuple

import psutil

from fedsense_benchmarks.system.rounds import cycles
from fedsense_benchmarks.workloads import Workload
from fedsense_client import Platform

# The first process of each service, by its name.
Services = Mapping[str, int]


class Sample(NamedTuple):
    at: float
    megabytes: dict[str, float]


def measure_scale(
    platform: Platform,
    services: Services,
    workload: Workload,
    sizes: Sequence[int],
    rounds: int,
    processes: int,
    on_round: Callable[[int], None] = lambda done: None,
) -> dict[int, dict[str, Any]]:
    """The workload's first agents, in each of `sizes`, after a round in which they all are new."""
    found: dict[int, dict[str, Any]] = {}
    for agents in sorted(sizes):
        with _sampled(services, every=1.0) as samples:
            records = replace(workload, agents=agents).run(
                platform, 1 + rounds, processes, on_round
            )
        figures = cycles(records, warm_up=1)
        peak = max((sample.megabytes for sample in samples), key=lambda it: sum(it.values()))
        found[agents] = {
            "lost": sum(agents - each.updates for each in records),
            "seconds_each": figures["seconds"] / agents,
            "peak_megabytes": sum(peak.values()),
            "megabytes_at_peak": peak,
            **figures,
        }
    fewest = found[min(sizes)]["seconds_each"]
    return {size: {"ratio": it["seconds_each"] / fewest, **it} for size, it in found.items()}


def measure_memory(
    platform: Platform,
    worker: int,
    workload: Workload,
    rounds: int,
    processes: int,
    on_round: Callable[[int], None] = lambda done: None,
) -> dict[str, Any]:
    """`growth` compares the peaks of the last and the second tenth of the rounds.

    Each takes at least two rounds, as the worker's processes take turns, so it needs six in all.
    """
    with _sampled({"worker": worker}, every=0.05) as samples:
        records = workload.run(platform, rounds, processes, on_round)
    ends = [samples[0].at, *(each.settled_at for each in records)]
    peaks = [_peak_between(samples, start, end) for start, end in pairwise(ends)]
    tenth = max(rounds // 10, 2)
    return {
        "updates": workload.agents,
        "before_megabytes": samples[0].megabytes["worker"],
        "peak_megabytes": max(peaks),
        "each_round_megabytes": peaks,
        "growth": max(peaks[-tenth:]) / max(peaks[tenth : 2 * tenth])
        if rounds >= 3 * tenth
        else None,
        **cycles(records, warm_up=1),
    }


def family(pid: int) -> list[psutil.Process]:
    first = psutil.Process(pid)
    return [first, *first.children(recursive=True)]


def _peak_between(samples: Sequence[Sample], start: float, end: float) -> float:
    """With the sample that came before, in case a round is too quick to have one."""
    before = [sample for sample in samples if sample.at <= start][-1]
    during = [sample for sample in samples if start < sample.at <= end]
    return max(sum(sample.megabytes.values()) for sample in [before, *during])


@contextmanager
def _sampled(services: Services, every: float) -> Iterator[list[Sample]]:
    def sample() -> Sample:
        return Sample(time(), {name: _megabytes(pid) for name, pid in services.items()})

    def keep_sampling() -> None:
        while not done.wait(every):
            samples.append(sample())

    samples, done = [sample()], threading.Event()
    sampler = threading.Thread(target=keep_sampling, daemon=True)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def _megabytes(pid: int) -> float:
    """Proportional set size, which counts a page that processes share only once."""
    total = 0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6
