"""Kills the parts of a running platform at random, and checks that nothing is lost or doubled."""

import os
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import func, select

from fedsense.errors import FedsenseError
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.wire.messages import Receipt
from fedsense_auditor import audit
from fedsense_chain.events import RoundSettled
from fedsense_cli.operators import acting_as
from fedsense_cli.services.process import eventually
from fedsense_cli.services.state import RunFolder
from fedsense_cli.services.supervisor import SERVICES
from fedsense_lab.bench.mortals import Mortals
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Round
from fedsense_platform.rounds import steering
from fedsense_platform.settings import Settings

VICTIMS = (*SERVICES, "agent")

_AGENTS = 4
# Longer than a round, so that a kill may fall in any of its steps.
_LONGEST_WAIT_SECONDS = 0.6
_GIVE_UP_SECONDS = 120


class Trial:
    """A task at work on a supervised home."""

    def __init__(self, backend: Backend, agents: Mortals) -> None:
        self._backend, self._agents = backend, agents
        self._folder = RunFolder(backend.settings.home)

    def kill(self, victim: str, rng: random.Random) -> None:
        if victim == "agent":
            self._agents.kill(rng.randrange(_AGENTS))
        else:
            os.kill(self._folder.processes()[victim]["pid"], signal.SIGKILL)

    def seconds_to_move(self) -> float:
        """Until a round that opens after now has settled, for which every part must work."""
        now, task = time.time(), self._agents.task
        moved = select(func.min(Round.settled_at)).filter_by(task_id=task, void=False)

        def settled_at() -> float | None:
            self._agents.expect_alive()
            with self._backend.db.reading() as session:
                return session.scalar(moved.where(Round.opened_at > now))

        self._wait_for(lambda: settled_at() is not None)
        return (settled_at() or now) - now

    def finish(self) -> dict[str, Any]:
        """Stops the task, and holds what the agents kept against the chain and IPFS."""
        backend, task = self._backend, self._agents.task
        steering.pause(backend, task)
        self._wait_for(lambda: backend.task(task).due_at is None)
        steering.stop(backend, task)
        self._wait_for(lambda: backend.task(task).status.is_over)
        return inspect_record(backend, task, self._agents.receipts())

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        if not eventually(condition, _GIVE_UP_SECONDS):
            task = self._backend.task(self._agents.task)
            raise FedsenseError(
                f"the task stood still for {_GIVE_UP_SECONDS} s after round {task.settled}: "
                f"{task.note or task.status}"
            )


@contextmanager
def trial(settings: Settings) -> Iterator[Trial]:
    with (
        acting_as(settings, "chaos") as platform,
        TemporaryDirectory(prefix="fedsense-chaos-") as folder,
        closing(Mortals(platform, _AGENTS, Path(folder))) as agents,
    ):
        started = Trial(Backend(settings), agents)
        started.seconds_to_move()
        yield started


def run_chaos(
    settings: Settings,
    kills: int,
    seed: int,
    burst: int = 1,
    on_kills: Callable[[int], None] = lambda done: None,
) -> dict[str, Any]:
    """The seed fixes the victims and the waits, though not what each victim is doing by then."""
    rng, killed = random.Random(seed), Counter[str]()
    recoveries: list[tuple[float, list[str]]] = []
    with trial(settings) as running:
        for victims in _bursts(rng, kills, burst):
            for victim in victims:
                time.sleep(rng.uniform(0, _LONGEST_WAIT_SECONDS))
                running.kill(victim, rng)
            recoveries.append((running.seconds_to_move(), victims))
            killed.update(victims)
            on_kills(killed.total())
        record = running.finish()
    seconds = [each for each, _ in recoveries]
    return {
        "kills": dict(sorted(killed.items())),
        "seconds_to_move_again": {"median": median(seconds), "longest": max(seconds)},
        "recoveries": [{"killed": victims, "seconds": each} for each, victims in recoveries],
        **record,
    }


def inspect_record(backend: Backend, task: int, receipts: Sequence[Receipt]) -> dict[str, Any]:
    settlements = backend.ledger.events(RoundSettled, task=task)
    reports = [
        Report.parse(backend.ipfs.get(each.outcome.report, LARGEST_REPORT_BYTES))
        for each in settlements
    ]
    recorded = {receipt.to_bytes() for report in reports for receipt in report.receipts}
    key = backend.task_key(backend.task(task))
    findings = audit(backend.ledger, backend.ipfs, task, key=key, receipts=receipts).findings
    faults = {
        "receipts_not_settled": sum(each.to_bytes() not in recorded for each in receipts),
        "rounds_settled_twice": len(settlements) - len({each.round for each in settlements}),
        "turns_missed": sum(len(report.selected) - len(report.receipts) for report in reports),
        "audit_findings": len(findings),
    }
    counts = {"rounds": len(settlements), "receipts": len(receipts)}
    return {**counts, **faults, "ok": not any(faults.values())}


def _bursts(rng: random.Random, kills: int, largest: int) -> Iterator[list[str]]:
    """Each kind of victim has its turn before any has another."""
    while kills:
        turns = iter(rng.sample(VICTIMS, min(len(VICTIMS), kills)))
        while victims := list(islice(turns, largest)):
            kills -= len(victims)
            yield victims
