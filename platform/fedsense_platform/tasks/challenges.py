"""The challenges that this platform must answer, and whether it can in time."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import Self, cast

from pydantic import BaseModel, ValidationError
from redis import RedisError
from sqlalchemy import select

from fedsense.errors import BadInputError, UnreachableError
from fedsense.limits import LIMITS
from fedsense.wire.layout import Sizes
from fedsense_chain.challenge_answer import most_transactions
from fedsense_chain.ledger import Ledger
from fedsense_chain.pages import PAGE
from fedsense_chain.records import ChallengeKey, Terms
from fedsense_chain.task_search import TaskSearch
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task

# Allowances for a slow machine and a slow node.
_UPDATE_BYTES_PER_SECOND = 20_000_000
_SECONDS_PER_TRANSACTION = 5
_BLOCKS_TIMED = 10


class OpenChallenge(ChallengeKey):
    chunk: int
    # By the chain's clock. After it, anyone can take the bond.
    deadline: int


class WatchedTask(BaseModel):
    looked_at: float = 0
    window: int = 0
    challenges: list[OpenChallenge] = []
    problem: str = ""


class WatcherStatus(BaseModel):
    """What the watcher last saw. It is shared through Redis, and may be lost."""

    tasks: dict[int, WatchedTask] = {}

    @classmethod
    def load(cls, backend: Backend) -> Self | None:
        with suppress(RedisError, ValidationError):
            if stored := backend.signals.redis.get(_status_key(backend)):
                return cls.model_validate_json(cast(str, stored))
        return None

    def save(self, backend: Backend, seconds: float) -> None:
        with suppress(RedisError):
            backend.signals.redis.set(_status_key(backend), self.model_dump_json(), ex=int(seconds))

    @property
    def challenges(self) -> list[OpenChallenge]:
        """The most urgent first."""
        every = (each for task in self.tasks.values() for each in task.challenges)
        return sorted(every, key=lambda each: each.deadline)


def expect_watching(backend: Backend) -> None:
    if (status := WatcherStatus.load(backend)) is None:
        raise UnreachableError("no worker is watching the chain for challenges")
    for task_id, task in status.tasks.items():
        if task.problem:
            raise UnreachableError(f"the bond of task {task_id} is unguarded: {task.problem}")


def task_ids(backend: Backend) -> list[int]:
    with backend.db.reading() as session:
        return list(session.scalars(select(Task.id)))


def unanswered(backend: Backend) -> list[OpenChallenge]:
    """From the chain itself, the most urgent first."""
    status = WatcherStatus.load(backend) or WatcherStatus()
    for task_id in task_ids(backend):
        task = status.tasks.setdefault(task_id, WatchedTask())
        task.challenges = open_challenges(backend.ledger, task_id, task.challenges)
    return status.challenges


def open_challenges(
    ledger: Ledger, task: int, likely: Iterable[OpenChallenge] = ()
) -> list[OpenChallenge]:
    """The contract counts them. Logs are read, newest first, only for those not among `likely`."""
    search, found = TaskSearch(ledger, task), dict[tuple[int, str], OpenChallenge]()
    candidates = (each for source in (likely, search.challenges()) for each in source)
    wanted = search.state.open_challenges
    while len(found) < wanted:
        if (each := next(candidates, None)) is None:
            raise UnreachableError(f"this node does not serve the challenges of task {task}")
        if (made := ledger.challenge(task, each.round, each.auditor)).open:
            found[each.round, each.auditor] = OpenChallenge(
                task=task,
                round=each.round,
                auditor=each.auditor,
                chunk=made.chunk,
                deadline=made.made_at + search.state.window,
            )
        else:  # It may have closed since the count.
            wanted = min(wanted, ledger.task(task).open_challenges)
    return list(found.values())


def expect_answerable(backend: Backend, terms: Terms, sizes: Sizes) -> None:
    """Refuses a dispute window in half of which a full round could not be settled or answered for.

    On a development chain, whose tokens are worthless, it need only fit the smallest round.
    """
    is_development = backend.ledger.rpc.is_development
    updates = terms.min_updates if is_development else LIMITS.participants
    transactions, reading = -(-updates // PAGE), 0.0
    if terms.linear:
        transactions = most_transactions(sizes, updates)
        reading = 2 * sum(sizes.values()) * updates / _UPDATE_BYTES_PER_SECOND
    # A transaction may just miss a block.
    blocks = backend.settings.confirmations + 1
    each = _SECONDS_PER_TRANSACTION + (
        0 if is_development else blocks * _block_time(backend.ledger)
    )
    if terms.window < (least := 2 * (reading + transactions * each)):
        raise BadInputError(
            f"dispute_window must be at least {-(-least // 60):.0f}m on this chain. Answering for "
            f"a round of {updates:,} updates can take {transactions:,} transactions of "
            f"{each:.0f} s each, and a late answer costs the bond"
        )


def _block_time(ledger: Ledger) -> float:
    head = ledger.block_number()
    blocks = filter(None, map(ledger.block, range(max(head - _BLOCKS_TIMED, 0), head + 1)))
    return median([later.time - block.time for block, later in pairwise(blocks)] or [0])


def _status_key(backend: Backend) -> str:
    return f"fedsense:watcher:{backend.ledger.address}"
