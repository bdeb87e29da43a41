"""A task's fleet as real agents, over HTTP, against a running platform."""

import multiprocessing
import queue
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.queues import Queue
from pathlib import Path
from typing import NamedTuple

from fedsense.api import TaskInfo, TaskStatus
from fedsense.errors import FedsenseError
from fedsense.learner import Contributor
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.task.declarations import NO_BID, Bid
from fedsense.task.draft import Draft
from fedsense.task.methods import load_methods
from fedsense.threads import expect_many_threads
from fedsense.wire.signatures import Signer
from fedsense_client import Link, Platform
from fedsense_client.transport import RESTART_SECONDS, retrying
from fedsense_lab.device_model import paced
from fedsense_lab.drivers import driver_for
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet, Site
from fedsense_lab.partial_work import DeadlineClock
from fedsense_lab.results import Result, RoundRecord, summarise
from fedsense_lab.simulation import MOST_VOID_IN_A_ROW, stalled
from fedsense_participant.agent import Agent, Event
from fedsense_participant.offer import read_offer
from fedsense_participant.receipts import ReceiptBook

_SECONDS_TO_STOP = 10


class AgentSpec(NamedTuple):
    name: str
    signer: Signer
    contributor: Contributor
    on_event: Callable[[Event], None] = lambda event: None
    bid: Bid = NO_BID
    agent: Callable[..., Agent] = Agent


# Makes the agents of one process. It is called in that process.
AgentFactory = Callable[[], Sequence[AgentSpec]]
Context = SpawnContext | ForkServerContext


def run_fleet(fleet: Fleet, platform: Platform, on_round: Callable[[int], None]) -> Result:
    with tempfile.TemporaryDirectory(
        prefix="fedsense-driver-", ignore_cleanup_errors=True
    ) as folder:
        return _run_with(driver_for(fleet, Path(folder)), platform, on_round)


def _run_with(
    driver: TopologyDriver, platform: Platform, on_round: Callable[[int], None]
) -> Result:
    fleet = driver.fleet
    count = min(fleet.settings.processes, len(fleet.active))
    shares = ({site: driver.agent(site) for site in fleet.active[at::count]} for at in range(count))
    factories = [partial(_agent_specs, fleet, driver.folder, agents) for agents in shares]
    context = multiprocessing.get_context("spawn")
    task = run_agents(
        fleet.draft, factories, len(fleet.active), platform, on_round, context, driver
    )
    records = []
    for each in platform.rounds(task.id):
        report = Report.parse(platform.get(each.report, LARGEST_REPORT_BYTES))
        facts = (report.roster, report.selected, report.outcome.decision)
        records.append(RoundRecord(each.number, *facts, each.seconds, each.gas_used))
    model = platform.model(task.model, platform.spec(task.spec))
    result = driver.finished(summarise(fleet, model, records), records)
    return result.model_copy(update={"task": task.id})


def run_agents(
    draft: Draft,
    factories: Sequence[AgentFactory],
    agents: int,
    platform: Platform,
    on_round: Callable[[int], None],
    context: Context,
    driver: TopologyDriver | None = None,
) -> TaskInfo:
    """The first factory's agents run in this process. Each other factory gets its own.

    `platform` carries the operator's token. If the run is cut short, the task is stopped.
    """
    platform.http.patience = RESTART_SECONDS
    task = platform.publish(draft)
    try:
        # Safe to repeat, since a second invitation costs nothing.
        invite = partial(platform.invite, task.id, label="fleet", uses=agents)
        invitation = Link.parse(retrying(invite).url).invitation
        link = Link(platform.link.platform, task.id, invitation)
        with (
            driver.hosting(platform, task.id) if driver else nullcontext(),
            hosted(factories, link, context) as check_agents,
        ):
            task = follow(platform, task, on_round, check_agents)
    finally:
        if not task.status.is_over:
            platform.http.patience = _SECONDS_TO_STOP
            with suppress(FedsenseError):
                platform.stop(task.id)
    return task


def _agent_specs(
    fleet: Fleet, folder: Path | None, agents: Mapping[Site, Callable[..., Agent]]
) -> list[AgentSpec]:
    driver, methods = driver_for(fleet, folder), load_methods(fleet.draft.definition)

    def agent_spec(site: Site) -> AgentSpec:
        clients = driver.clients(site)
        clock = DeadlineClock(methods, clients, site)
        return AgentSpec(
            site.name,
            site.signer,
            paced(clients.contributor(site), site, clock.fit),
            clock.on_event,
            bid=site.device,
            agent=agents[site],
        )

    return [agent_spec(site) for site in agents]


def follow(
    platform: Platform,
    task: TaskInfo,
    on_round: Callable[[int], None],
    check_agents: Callable[[], None],
) -> TaskInfo:
    last_counted = 0
    while not task.status.is_over:
        before, task = task, platform.watch(task.id, task.settled)
        on_round(task.completed)
        check_agents()
        if task.completed > before.completed:
            last_counted = task.settled
        elif task.settled - last_counted >= MOST_VOID_IN_A_ROW:
            latest = platform.rounds(task.id, task.settled - 1)[0]
            raise stalled(latest.number, latest.updates, latest.selected)
        if before.status == task.status == TaskStatus.STALLED and before.settled == task.settled:
            raise FedsenseError(f"task {task.id} stalled: {task.note}")
    return task


@contextmanager
def hosted(
    factories: Sequence[AgentFactory], link: Link, context: Context
) -> Iterator[Callable[[], None]]:
    """Agents are at work during the block. What it yields raises the failure of any of them."""
    failures: Queue[str] = context.Queue()
    with tempfile.TemporaryDirectory(
        prefix="fedsense-fleet-", ignore_cleanup_errors=True
    ) as folder:
        shares = [(factory, link, Path(folder), failures) for factory in factories]
        hosts = [
            context.Process(target=_host_in_child, args=each, daemon=True) for each in shares[1:]
        ]

        def check_agents() -> None:
            with suppress(queue.Empty):
                raise FedsenseError(f"an agent of the fleet failed: {failures.get_nowait()}")
            if any(host.exitcode for host in hosts):
                raise FedsenseError("a process that hosts agents of the fleet died")

        try:
            for host in hosts:
                host.start()
            _start_agents(*shares[0])
            yield check_agents
        finally:
            for host in filter(lambda each: each.pid, hosts):
                host.terminate()
                host.join()


def _host_in_child(factory: AgentFactory, link: Link, folder: Path, failures: "Queue[str]") -> None:
    with suppress(KeyboardInterrupt):
        _start_agents(factory, link, folder, failures)
        # Until the run ends this process, or dies without doing so.
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()


def _start_agents(factory: AgentFactory, link: Link, folder: Path, failures: "Queue[str]") -> None:
    assert link.task is not None
    expect_many_threads()
    offer = retrying(partial(read_offer, Platform(link), link.task))

    def take_part(name: str, agent: Agent) -> None:
        try:
            agent.run(link.invitation)
        except Exception as error:
            failures.put(f"{name}: {error}")

    for name, signer, contributor, on_event, bid, make in factory():
        receipts = ReceiptBook(folder / signer.address, offer.domain)
        agent = make(Platform(link), offer, signer, contributor, receipts, on_event, bid)
        threading.Thread(target=take_part, args=(name, agent), daemon=True).start()
