"""Whether what the platform depends on answers, and soon."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from cachetools import TTLCache, cached
from sqlalchemy import select

from fedsense.api import TaskStatus
from fedsense.errors import UnreachableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.signals import WORKER_ALIVE_KEY
from fedsense_platform.tasks.challenges import expect_watching

_Answer = TypeVar("_Answer")

# Without these a request fails. Without the others, a task waits or its bond is at risk.
STORES = ("database", "redis", "ipfs", "chain")
# The rounds that the platform still owes a settlement.
UNSETTLED = (
    Round.phase != Phase.SETTLED,
    Round.task_id.in_(select(Task.id).where(Task.status != TaskStatus.HALTED)),
)

_PATIENCE_SECONDS = 3
_FRESH_SECONDS = 1
# Providers charge for each request, so a shared chain's good answer stands for longer.
_SHARED_CHAIN_SECONDS = 120


class Health:
    """However many ask, each service has at most one probe waiting on it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._probes: dict[str, Callable[[], object]] = {
            "database": backend.deployment,
            "redis": backend.signals.redis.ping,
            "ipfs": backend.ipfs.ping,
            "chain": self._sparing(backend.ledger.block_number),
            "worker": self._expect_worker,
            "payments": self._sparing(backend.relayer),
            "watcher": partial(expect_watching, backend),
        }
        self.gas_money = self._sparing(backend.gas_money)
        self._pool = ThreadPoolExecutor(len(self._probes), "health")
        self._asked: dict[str, Future[object]] = {}
        self.now = cached(TTLCache(1, _FRESH_SECONDS), condition=threading.Condition())(self._now)

    def _now(self) -> dict[str, bool]:
        for name, probe in self._probes.items():
            if name not in self._asked or self._asked[name].done():
                self._asked[name] = self._pool.submit(probe)
        wait(self._asked.values(), _PATIENCE_SECONDS)
        return {name: each.done() and not each.exception() for name, each in self._asked.items()}

    def _sparing(self, ask: Callable[[], _Answer]) -> Callable[[], _Answer]:
        if "chain" not in self._backend.settings.external:
            return ask
        return cached(TTLCache(1, _SHARED_CHAIN_SECONDS), lock=threading.Lock())(ask)

    def _expect_worker(self) -> None:
        if not self._backend.signals.redis.exists(WORKER_ALIVE_KEY):
            raise UnreachableError("no worker is alive")
