"""What a task's pages show of its coalitions or forks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import select

from fedsense.errors import FedsenseError
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import Reason
from fedsense.topologies import Topology, topology_of
from fedsense.topologies.coalitions.formation import neighbours
from fedsense.topologies.coalitions.topology import Coalitions
from fedsense.topologies.coalitions.witnesses import profiles_in, rings_in
from fedsense.topologies.forks.clusters import CLUSTER, GROUP, MISFIT
from fedsense.topologies.forks.topology import Forks
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.web.context import backend

# The drawing's longer side, in its own units.
_SIDE = 600


class Dot(NamedTuple):
    x: int
    y: int
    coalition: int
    address: str


class CoalitionRow(NamedTuple):
    members: Sequence[str]
    # Expected for a day, in the prices' currency.
    alone: float
    together: float


@dataclass(frozen=True)
class Map:
    width: int
    height: int
    metres_across: int
    dots: Sequence[Dot]
    links: Sequence[tuple[Dot, Dot]]
    coalitions: Sequence[CoalitionRow]


class GroupRow(NamedTuple):
    number: int
    members: Sequence[str]
    loss: float
    # How many of them trained the main model.
    on_main: int


@dataclass(frozen=True)
class Groups:
    round: int
    rows: Sequence[GroupRow]


def task_topology(task: Task) -> Topology:
    return topology_of(backend().spec(task.id))


def coalition_map(task: Task) -> Map | None:
    topology = task_topology(task)
    if not isinstance(topology, Coalitions) or not (report := _counted(task, latest=False)):
        return None
    try:
        return _map(backend(), topology, report)
    except FedsenseError:
        return None


def fork_groups(task: Task) -> Groups | None:
    topology = task_topology(task)
    if not isinstance(topology, Forks) or not (report := _counted(task, latest=True)):
        return None
    try:
        return _groups(backend(), report)
    except FedsenseError:
        return None


def _counted(task: Task, *, latest: bool) -> str | None:
    """The report of the first or the latest round that was judged, and not void."""
    unjudged = select(Assignment.round).filter_by(task_id=task.id, reason=Reason.UNJUDGED)
    reports = select(Round.report).filter_by(task_id=task.id, phase=Phase.SETTLED, void=False)
    reports = reports.where(Round.number.not_in(unjudged))
    with backend().db.reading() as session:
        return session.scalar(
            reports.order_by(Round.number.desc() if latest else Round.number).limit(1)
        )


@lru_cache(maxsize=16)
def _map(platform: Backend, topology: Coalitions, report: str) -> Map:
    decision = platform.report(report).outcome.decision
    profiles, rings = profiles_in(decision.verdicts), rings_in(decision.tallies)
    easts, norths = zip(*((it.east, it.north) for it in profiles.values()), strict=True)
    west, top, across = min(easts), max(norths), max(easts) - min(easts)
    scale = _SIDE / max(across, top - min(norths), 1)
    dots = {
        who: Dot(round((it.east - west) * scale), round((top - it.north) * scale), number, who)
        for number, ring in enumerate(rings, 1)
        for who, it in ((who, profiles[who]) for who in ring)
    }
    linked = neighbours(rings, topology.reach).items()
    return Map(
        width=max(dot.x for dot in dots.values()),
        height=max(dot.y for dot in dots.values()),
        metres_across=across,
        dots=list(dots.values()),
        links=[(dots[who], dots[it]) for who, others in linked for it in others if who < it],
        coalitions=[
            CoalitionRow(
                members=ring,
                alone=sum(topology.expected_cost([profiles[who]]) for who in ring) / ONE,
                together=topology.expected_cost([profiles[who] for who in ring]) / ONE,
            )
            for ring in rings
        ],
    )


@lru_cache(maxsize=16)
def _groups(platform: Backend, cid: str) -> Groups:
    report = platform.report(cid)
    members: dict[int, dict[str, dict[str, int]]] = defaultdict(dict)
    for verdict in report.outcome.decision.verdicts:
        if verdict.measurement.fault is None:
            members[verdict.measurement.exact[GROUP]][verdict.name] = verdict.measurement.exact
    rows = [
        GroupRow(
            number=number,
            members=list(figures),
            loss=fmean(each[MISFIT] for each in figures.values()) / ONE,
            on_main=sum(not each[CLUSTER] for each in figures.values()),
        )
        for number, figures in sorted(members.items())
    ]
    return Groups(report.round, rows)
