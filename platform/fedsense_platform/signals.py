"""What the platform's processes tell each other through Redis. All of it may be lost."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from time import time
from typing import cast

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.exceptions import LockError

from fedsense.api import LONGEST_POLL_SECONDS

ADVANCE_TASK = "fedsense.advance"
WATCH_TASK = "fedsense.watch"
RESEND_TASK = "fedsense.resend"
SHARD_TASK = "fedsense.shard"
CHANGES_CHANNEL = "fedsense:changed"
WORKER_ALIVE_KEY = "fedsense:worker-alive"

_ONLINE_SECONDS = 2 * LONGEST_POLL_SECONDS + 5
# A lock outlives a killed holder by this long at most.
_LEASE_SECONDS = 5
# Well inside the shortest dispute window, should the message be lost.
_WATCH_QUEUED_SECONDS = 20


class BusyError(Exception):
    """Another process holds the lock."""


def celery_app(redis_url: str) -> Celery:
    app = Celery("fedsense", broker=redis_url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        # An acknowledgement that fails to reach Redis keeps its place for good, and a worker with
        # no places takes no more work. The reconciler resends sooner than Redis would in any case.
        broker_transport_options={"ack_emulation": False},
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


class Signals:
    def __init__(self, redis_url: str) -> None:
        self.redis = Redis.from_url(
            redis_url, decode_responses=True, max_connections=10_000, socket_timeout=5
        )
        self._celery = celery_app(redis_url)

    def queue_advance(self, task_id: int) -> None:
        """Call after the commit. If the message is lost, the reconciler sends another."""
        self._queue_once(str(task_id), _LEASE_SECONDS, ADVANCE_TASK, task_id)

    def unqueue_advance(self, task_id: int) -> None:
        self.redis.delete(f"fedsense:queued:{task_id}")

    def queue_watch(self) -> None:
        """The message never expires, so busy workers still come to a challenge in the end."""
        self._queue_once("watch", _WATCH_QUEUED_SECONDS, WATCH_TASK)

    def unqueue_watch(self) -> None:
        self.redis.delete("fedsense:queued:watch")

    def queue_resend(self) -> None:
        self._queue_once("resend", _LEASE_SECONDS, RESEND_TASK)

    def queue_shard(self, task_id: int, round_number: int, job: str, shard: str) -> None:
        with suppress(OperationalError, RedisError):
            self._celery.send_task(SHARD_TASK, (task_id, round_number, job, shard))

    def _queue_once(self, name: str, seconds: int, celery_task: str, *arguments: int) -> None:
        with suppress(OperationalError, RedisError):
            # One waiting message is enough, however many ask.
            if self.redis.set(f"fedsense:queued:{name}", 1, nx=True, ex=seconds):
                self._celery.send_task(celery_task, arguments)

    def announce(self, task_id: int) -> None:
        with suppress(RedisError):
            self.redis.publish(CHANGES_CHANNEL, task_id)

    def mark_online(self, task_id: int, address: str) -> None:
        with suppress(RedisError):
            self.redis.zadd(f"fedsense:online:{task_id}", {address: time()})

    def mark_offline(self, task_id: int, addresses: Collection[str]) -> None:
        if addresses:
            with suppress(RedisError):
                self.redis.zrem(f"fedsense:online:{task_id}", *addresses)

    def online(self, task_id: int) -> set[str]:
        key, since = f"fedsense:online:{task_id}", time() - _ONLINE_SECONDS
        return set(cast(list[str], self.redis.zrangebyscore(key, since, "+inf")))

    def renew_leases(self) -> None:
        """Redis expires keys by the wall clock, so setting that back would prolong them."""
        for kind in ("lock", "queued"):
            for key in self.redis.scan_iter(f"fedsense:{kind}:*"):
                self.redis.expire(key, _LEASE_SECONDS)

    def is_locked(self, name: str) -> bool:
        return bool(self.redis.exists(f"fedsense:lock:{name}"))

    @contextmanager
    def lock(self, name: str, wait: float | None = None) -> Iterator[None]:
        """Spares work from being done twice. Nothing may depend on it for correctness."""
        lock = self.redis.lock(
            f"fedsense:lock:{name}", timeout=_LEASE_SECONDS, sleep=0.005, thread_local=False
        )
        if not lock.acquire(blocking_timeout=wait):
            raise BusyError(name)
        released = threading.Event()

        def renew() -> None:
            with suppress(RedisError):
                while not released.wait(1):
                    lock.reacquire()

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            released.set()
            with suppress(LockError, RedisError):
                lock.release()
