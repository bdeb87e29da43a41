"""Tasks at work with real agents, and the faults that are brought on them."""

import random
import secrets
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import delete, func, select

from fedsense.errors import FedsenseError
from fedsense_benchmarks.chaos.deployment import Deployment
from fedsense_benchmarks.chaos.invariants import Observations, check_invariants
from fedsense_benchmarks.chaos.killable_agents import KillableAgents
from fedsense_chain.events import RoundSettled
from fedsense_ops.doctor import examine
from fedsense_ops.operators import acting_as
from fedsense_ops.services.process import eventually
from fedsense_ops.services.supervisor import SERVICES
from fedsense_platform.db.tables import ObjectCopy, Round
from fedsense_platform.rounds import actions

KILLS = (*SERVICES, "agent")
FAULTS = (*KILLS, "power", "tail", "restore", "unpinned", "lost")

_AGENTS = 4
# Longer than a round, so that a fault may fall in any of its steps.
_LONGEST_WAIT_SECONDS = 0.6
_GIVE_UP_SECONDS = 120
# For agents to deliver to a round that will not settle, if they can.
_DELIVERY_SECONDS = 2


class FaultInjector:
    def __init__(self, deployment: Deployment, rng: random.Random) -> None:
        self._deployment, self._rng, self._notes = deployment, rng, Observations()
        self._tasks_agents: list[KillableAgents] = []
        self._injected_at = 0.0
        # Its own, so that its accounts hold only this trial's pay.
        self._operator = f"chaos-{secrets.token_hex(4)}"

    def begin_task(self) -> None:
        self.close()
        with acting_as(self._deployment.backend.settings, self._operator) as platform:
            self._tasks_agents.append(
                KillableAgents(platform, _AGENTS, self._deployment.folder / "agents")
            )
        self.seconds_to_move()

    def close(self) -> None:
        if self._tasks_agents:
            self._agents.close()

    def inject(self, fault: str) -> None:
        if fault in KILLS:
            self._choose_the_moment()
            if fault == "agent":
                self._agents.kill(self._rng.randrange(_AGENTS))
            else:
                self._deployment.process(fault).kill()
            return
        self.seconds_to_move()  # The others need every part to answer first.
        {
            "power": self._cut_power,
            "tail": self._cut_chain,
            "restore": self._restore,
            "unpinned": self._unpin_object,
            "lost": self._lose_object,
        }[fault]()

    def seconds_to_move(self) -> float:
        """From the last fault until a round that opens after now has settled."""
        moved = select(func.min(Round.settled_at)).filter_by(task_id=self._task, void=False)
        moved = moved.where(Round.opened_at > time.time())

        def settled_at() -> float:
            self._agents.expect_alive()
            with self._deployment.backend.db.reading() as session:
                return session.scalar(moved) or 0

        self._wait_for(lambda: settled_at() > 0)
        return settled_at() - self._injected_at

    def finish(self) -> dict[str, Any]:
        """Stops the task, and holds what the agents kept against the chain and IPFS."""
        backend, notes = self._deployment.backend, self._notes
        self._pause()
        self._stop()
        # The platform has until it would drop its own copies.
        unpinned = notes.unpinned - notes.lost
        eventually(lambda: not backend.ipfs.missing(unpinned), _GIVE_UP_SECONDS)
        self._read_receipts()
        return check_invariants(backend, [each.task for each in self._tasks_agents], notes)

    @property
    def _agents(self) -> KillableAgents:
        return self._tasks_agents[-1]

    @property
    def _task(self) -> int:
        return self._agents.task

    def _cut_power(self) -> None:
        self._choose_the_moment()
        written = self._deployment.backend.deployment()
        with self._deployment.power_cut():
            self._agents.close()
        self._agents.start()
        block = self._deployment.backend.ledger.block(written.last_block)
        self._notes.cuts_that_lost_blocks += not block or block.hash != written.last_block_hash

    def _cut_chain(self) -> None:
        while not self._deployment.cut_chain(meanwhile=self._go_on):
            self.seconds_to_move()

    def _restore(self) -> None:
        deployment, notes = self._deployment, self._notes
        self._read_receipts()
        before, block = set(notes.receipts), deployment.back_up()
        self._go_on()
        settlements = deployment.backend.ledger.events(RoundSettled, task=self._task)
        kept = max(each.round for each in settlements if each.block <= block)
        deployment.stop()
        deployment.restore()
        self._read_receipts()
        notes.undone |= {it for it in notes.receipts - before if it.submission.round > kept}
        deployment.start()

    def _unpin_object(self) -> None:
        """One so recent that the database still has its copy."""
        self._choose_the_moment()
        self._notes.unpinned.add(cid := self._rng.choice(self._latest_objects()))
        self._delete_from_ipfs(cid)

    def _lose_object(self) -> None:
        """For good. The task must go on, unless `doctor` names the object and says to stop it."""
        backend, task = self._deployment.backend, self._task
        self._pause()
        self._notes.lost.add(cid := self._rng.choice(self._latest_objects()))
        with backend.db.writing() as session:
            session.execute(delete(ObjectCopy).filter_by(cid=cid))
        self._delete_from_ipfs(cid)
        self._injected_at = time.time()
        problems = [each for result in examine(backend.settings) for each in result.problems]
        actions.resume(backend, task)
        if any(cid in each.message and "task stop" in each.mend for each in problems):
            time.sleep(_DELIVERY_SECONDS)
            self._stop()
            self._agents.expect_alive()
            self._notes.ended_by_a_loss.add(task)
            self.begin_task()

    def _latest_objects(self) -> list[str]:
        backend = self._deployment.backend
        report = backend.report(head := backend.task(self._task).head)
        update = self._rng.choice(report.receipts).submission.update
        return list(filter(None, [head, report.outcome.model, report.sealed_histories, update]))

    def _delete_from_ipfs(self, cid: str) -> None:
        self._deployment.backend.ipfs.unpin({cid})
        self._deployment.backend.ipfs.collect_garbage()

    def _read_receipts(self) -> None:
        """Before each restore too, since a round's new receipt takes the place of the old."""
        self._notes.receipts.update(*(each.receipts() for each in self._tasks_agents))

    def _go_on(self) -> None:
        for _ in range(self._rng.randint(1, 3)):
            self.seconds_to_move()
        self._choose_the_moment()

    def _choose_the_moment(self) -> None:
        time.sleep(self._rng.uniform(0, _LONGEST_WAIT_SECONDS))
        self._injected_at = time.time()

    def _pause(self) -> None:
        actions.pause(backend := self._deployment.backend, self._task)
        self._wait_for(lambda: backend.task(self._task).due_at is None)

    def _stop(self) -> None:
        actions.stop(backend := self._deployment.backend, self._task)
        self._wait_for(lambda: backend.task(self._task).status.is_over)

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        if not eventually(condition, _GIVE_UP_SECONDS):
            task = self._deployment.backend.task(self._task)
            raise FedsenseError(
                f"task {task.id} stood still for {_GIVE_UP_SECONDS} s after round {task.settled}: "
                f"{task.note or task.status}"
            )
