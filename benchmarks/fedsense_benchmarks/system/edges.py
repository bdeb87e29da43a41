"""Edges beside a flat fleet, with the platform behind a throttled link."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any
from urllib.parse import urlsplit

from fedsense_benchmarks.system.rounds import cycles
from fedsense_benchmarks.system.throttled_link import throttled_link
from fedsense_benchmarks.workloads import Workload
from fedsense_client import Link, Platform
from fedsense_lab.drivers.edge_hosts import EdgeHosts
from fedsense_lab.runner import AgentFactory, AgentSpec, follow, hosted
from fedsense_participant.agent import Agent


class _RemoteLink(Link):
    """On loopback only in name, so agents download models as deltas, as on any throttled link."""

    @property
    def is_local(self) -> bool:
        return False


def measure_edges(
    platform: Platform,
    workload: Workload,
    *,
    edges: int,
    tasks: int,
    rounds: int,
    megabits: float,
    delay: float,
) -> dict[str, Any]:
    """Each task has its own agents. All share the edges, which they reach at full speed."""
    found = {}
    for name, count in (("flat", 0), ("edge", edges)):
        work = replace(workload, settings={"open": True, "topology": "edge" if count else "star"})
        found[name] = _measured(platform, work, count, tasks, rounds, (megabits, delay))
    return found | {
        "flat_over_edge": {key: it / found["edge"][key] for key, it in found["flat"].items()}
    }


def _measured(
    platform: Platform,
    work: Workload,
    edges: int,
    tasks: int,
    rounds: int,
    link: tuple[float, float],
) -> dict[str, float]:
    """The first round is a warm-up for time. Bytes are all that crossed, joining included."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    hosts, draft = EdgeHosts(edges), work.draft(1 + rounds)
    drafts = (
        replace(draft, definition=draft.definition.model_copy(update={"seed": at}))
        for at in range(tasks)
    )
    published = [platform.publish(each) for each in drafts]
    with ExitStack() as stack, ThreadPoolExecutor(tasks) as pool:
        throttled = stack.enter_context(
            throttled_link(urlsplit(platform.link.platform).port or 80, *link)
        )
        ids = [task.id for task in published]
        stack.enter_context(hosts.serving(platform, Link(throttled.url), ids, hand_over=False))
        factory = partial(_near, work.factories(draft.definition, 1)[0], hosts.addresses)
        checks = [
            stack.enter_context(hosted([list, factory], _RemoteLink(throttled.url, it), context))
            for it in ids
        ]
        watchers = [Platform(platform.link) for _ in ids]
        list(pool.map(follow, watchers, published, [lambda done: None] * tasks, checks))
        crossed = throttled.bytes_in, throttled.bytes_out
    records = [platform.rounds(task) for task in ids]
    updates = sum(each.updates for own in records for each in own)
    return {
        "seconds": median(each for own in records for each in cycles(own, 1)["each_round"]),
        "bytes_in": crossed[0] / tasks / (1 + rounds),
        "bytes_out": crossed[1] / tasks / (1 + rounds),
        "updates": updates / tasks / (1 + rounds),
    }


def _near(factory: AgentFactory, edges: Sequence[str]) -> list[AgentSpec]:
    """They all send at once, as separate devices would."""
    return [
        AgentSpec(each.name, each.signer, each.contributor, agent=partial(Agent, edge=edge))
        for each, edge in zip(factory(), cycle(edges or [None]), strict=False)
    ]
