"""Restarts whatever a lost message or a crash left undone, and keeps deadlines."""

import logging
from collections.abc import Callable
from itertools import count
from math import inf
from time import sleep, time

from sqlalchemy import bindparam, select, update

from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task
from fedsense_platform.signals import WORKER_ALIVE_KEY

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_TICKS_BETWEEN_SIGNS_OF_LIFE, _TICKS_BETWEEN_TIDYING = 3, 60

# An idle platform does little else than this, so it is built once and skips the ORM.
_DUE = select(Task.id).where(Task.due_at <= bindparam("now"))


def reconcile_for_ever(backend: Backend, queue_tidying: Callable[[], object]) -> None:
    # The clock may have been set back while no worker ran.
    last = inf
    for tick in count():
        try:
            if (now := time()) < last - _TICK_SECONDS:
                reschedule(backend)
            last = now
            if tick % _TICKS_BETWEEN_SIGNS_OF_LIFE == 0:
                backend.signals.redis.set(WORKER_ALIVE_KEY, 1, ex=5)
            queue_due_tasks(backend)
            if tick % _TICKS_BETWEEN_TIDYING == 0:
                queue_tidying()
        except Exception as error:
            log.warning("the reconciler will try again: %r", error)
        sleep(_TICK_SECONDS)


def reschedule(backend: Backend) -> None:
    """Times that were noted before the clock went back may now be far ahead."""
    with backend.db.writing() as session:
        session.execute(update(Task).where(Task.due_at > time()).values(due_at=0.0))
    backend.signals.renew_leases()


def queue_due_tasks(backend: Backend) -> None:
    with backend.db.engine.connect() as connection:
        due = connection.scalars(_DUE, {"now": time()}).all()
    for task_id in due:
        if not backend.signals.is_locked(f"task:{task_id}"):
            backend.signals.queue_advance(task_id)
