"""Watching the chain for what others do to this platform's tasks: challenges and proven faults."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from time import monotonic, sleep, time

from redis import RedisError

from fedsense.errors import FedsenseError
from fedsense_auditor.sums import read_sum
from fedsense_chain.challenge_answer import ChallengeAnswer
from fedsense_chain.errors import RevertError
from fedsense_chain.records import Status
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Round
from fedsense_platform.objects import Objects
from fedsense_platform.rounds.phases.reported import note_halt
from fedsense_platform.signals import BusyError
from fedsense_platform.tasks.challenges import (
    OpenChallenge,
    WatchedTask,
    WatcherStatus,
    open_challenges,
    task_ids,
)

log = logging.getLogger(__name__)

_TICK_SECONDS = 10
# Providers charge for each look, so each task gets fewer the more tasks there are.
_SECONDS_BETWEEN_LOOKS, _MORE_FOR_EACH_TASK = 90, 30
_LOOKS_IN_A_WINDOW = 20
_LONGEST_PAUSE_AFTER_FAILURE = 300
# A status that is not renewed for this long shows that nobody is watching.
_STATUS_SECONDS = 60


def watch_for_ever(backend: Backend) -> None:
    """For a thread of its own, so that no queue and no long round holds up an answer."""
    while True:
        try:
            watch(backend)
        except Exception as error:
            log.warning("the watcher will try again: %r", error)
        sleep(_TICK_SECONDS)


def watch(backend: Backend) -> None:
    """Looks at the tasks that are due a look, and answers their challenges. Call it at any rate."""
    with suppress(BusyError), ExitStack() as held:
        # The lock only spares two workers from paying for the same answer.
        with suppress(RedisError):
            backend.signals.unqueue_watch()
            held.enter_context(backend.signals.lock(f"watch:{backend.ledger.address}", wait=1))
        _watcher(backend).run()


@dataclass
class _Attempt:
    """Kept after a failure, so that no update is read twice."""

    answer: ChallengeAnswer | None = None
    steps: Iterator[object] | None = None
    failures: int = 0
    retry_at: float = 0


class _Watcher:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._status = WatcherStatus()
        self._attempts: dict[OpenChallenge, _Attempt] = {}
        self._halted: set[int] = set()
        self._without_bond: set[int] = set()

    def run(self) -> None:
        backend = self._backend
        self._status = WatcherStatus.load(backend) or self._status
        self._look()
        looked_at = monotonic()
        # A step at a time, so that a long answer gives way to one with an earlier deadline.
        while challenge := self._most_urgent():
            self._status.save(backend, _STATUS_SECONDS + backend.settings.give_up_after)
            self._take_step(challenge)
            if monotonic() > looked_at + _TICK_SECONDS:
                self._look()
                looked_at = monotonic()
        self._status.save(backend, _STATUS_SECONDS)

    def _look(self) -> None:
        held = self._status.tasks
        ids = [each for each in task_ids(self._backend) if each not in self._without_bond]
        self._status.tasks = {each: held.get(each, WatchedTask()) for each in ids}
        usual = _SECONDS_BETWEEN_LOOKS + _MORE_FOR_EACH_TASK * len(ids)
        for task_id, task in self._status.tasks.items():
            pause = _pause_for(task, usual)
            with self._reporting(task_id):
                # A clock that was set back makes a look due, too.
                if abs(time() - task.looked_at) >= pause or self._backend.ledger.rpc.is_development:
                    task.looked_at = time()
                    self._look_at(task_id, task)
        still_open = self._status.challenges
        self._attempts = {each: it for each, it in self._attempts.items() if each in still_open}

    def _look_at(self, task_id: int, task: WatchedTask) -> None:
        backend = self._backend
        state = backend.ledger.task(task_id)
        task.window, likely = state.window, task.challenges
        task.challenges = (
            open_challenges(backend.ledger, task_id, likely) if state.open_challenges else []
        )
        if state.status == Status.HALTED and task_id not in self._halted:
            note_halt(backend, task_id)
            self._halted.add(task_id)
        if state.status != Status.RUNNING and not state.bond and not state.open_challenges:
            self._without_bond.add(task_id)
        if not self._is_failing(task):
            task.problem = ""

    def _is_failing(self, task: WatchedTask) -> bool:
        return any(self._attempts.get(each, _Attempt()).failures for each in task.challenges)

    def _most_urgent(self) -> OpenChallenge | None:
        for challenge in self._status.challenges:
            if self._attempts.setdefault(challenge, _Attempt()).retry_at <= monotonic():
                return challenge
        return None

    def _take_step(self, challenge: OpenChallenge) -> None:
        attempt, task = self._attempts[challenge], self._status.tasks[challenge.task]
        steps, attempt.steps = attempt.steps, None
        pause = min(2**attempt.failures, _pause_for(task, _LONGEST_PAUSE_AFTER_FAILURE))
        with self._reporting(challenge.task):
            attempt.answer = attempt.answer or self._read_answer(challenge)
            steps = steps or attempt.answer.steps(self._backend.relayer())
            if _is_over(steps):
                log.info(
                    "answered a challenge of task %d, round %d", challenge.task, challenge.round
                )
                task.challenges.remove(challenge)
            attempt.steps, attempt.failures = steps, 0
            if not self._is_failing(task):
                task.problem = ""
            return
        attempt.failures, attempt.retry_at = attempt.failures + 1, monotonic() + pause

    def _read_answer(self, challenge: OpenChallenge) -> ChallengeAnswer:
        backend, task, number = self._backend, challenge.task, challenge.round
        with backend.db.reading() as session:
            rounds = (session.get(Round, (task, each)) for each in (number - 1, number))
            transactions = {each.number: each.transactions for each in rounds if each}
        key, store = backend.task_key(backend.task(task)), _OwnStore(backend.objects)
        recorded = read_sum(backend.ledger, store, task, number, key, transactions)
        models = (recorded.old, recorded.new)
        return ChallengeAnswer(
            challenge, challenge.chunk, recorded.settled, models, recorded.update_of
        )

    @contextmanager
    def _reporting(self, task_id: int) -> Iterator[None]:
        """One task's trouble must not cost the bond of another."""
        try:
            yield
        except Exception as error:
            problem = str(error) if isinstance(error, FedsenseError) else type(error).__name__
            self._status.tasks[task_id].problem = problem
            log.error("the bond of task %d is unguarded: %r", task_id, error)


_watcher = lru_cache(1)(_Watcher)


def _pause_for(task: WatchedTask, usual: float) -> float:
    return max(min(usual, task.window / _LOOKS_IN_A_WINDOW), _TICK_SECONDS)


def _is_over(steps: Iterator[object]) -> bool:
    try:
        return next(steps) is not None
    except RevertError as error:
        if error.name != "SumsNoChallenge":
            raise
        return True


class _OwnStore:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def get(self, cid: str, max_bytes: int) -> bytes:
        return self._objects.read(cid)
