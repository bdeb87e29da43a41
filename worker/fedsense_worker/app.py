"""The Celery application: `celery --app=fedsense_worker.app:app worker`."""

import gc
import logging
import os
import threading
from functools import cache, partial

from celery.signals import setup_logging, worker_ready

from fedsense.errors import FedsenseError
from fedsense.training.device import CUDA_KILOBYTES
from fedsense_platform import retention
from fedsense_platform.backend import Backend
from fedsense_platform.logs import start_logging
from fedsense_platform.recovery.reindex import mend_chain
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.settings import Settings
from fedsense_platform.signals import (
    ADVANCE_TASK,
    RESEND_TASK,
    SHARD_TASK,
    WATCH_TASK,
    celery_app,
)
from fedsense_platform.tasks.publication import adopt_interrupted
from fedsense_worker.reconciler import reconcile_for_ever
from fedsense_worker.shards import ShardedBackend, measure_shard
from fedsense_worker.watcher import watch, watch_for_ever

log = logging.getLogger(__name__)

app = celery_app(Settings.load().redis_url)
# In kilobytes. A huge round leaves memory in pieces that no later one reuses, so its process goes.
app.conf.worker_max_memory_per_child = 1_200_000 + CUDA_KILOBYTES


@cache
def _backend(process_id: int) -> Backend:
    """Connections cannot be shared across a fork."""
    return ShardedBackend(Settings.load())


def _advance(task_id: int) -> None:
    advance(_backend(os.getpid()), task_id)


def _shard(task_id: int, round_number: int, job: str, shard: str) -> None:
    measure_shard(_backend(os.getpid()), task_id, round_number, job, shard)


def _watch() -> None:
    watch(_backend(os.getpid()))


def _resend() -> None:
    try:
        mend_chain(_backend(os.getpid()))
    except FedsenseError as error:
        log.error("%s", error)


def _tidy() -> None:
    backend = _backend(os.getpid())
    # An idle platform would not notice lost blocks otherwise. A provider charges for each look.
    if "chain" not in backend.settings.external:
        _resend()
    adopt_interrupted(backend)
    backend.objects.drop_old_copies()
    retention.apply_daily(backend)
    backend.db.checkpoint()


def _start_logging(**_: object) -> None:
    start_logging("worker", Settings.load())


def _start_reconciler(**_: object) -> None:
    backend = _backend(os.getpid())
    reconcile = partial(reconcile_for_ever, backend, partial(tidy.apply_async, expires=10))
    # On a thread of its own, so that neither a long round nor Redis delays an answer.
    for work in (reconcile, partial(watch_for_ever, backend)):
        threading.Thread(target=work, daemon=True).start()


app.task(_advance, name=ADVANCE_TASK)
app.task(_shard, name=SHARD_TASK)
app.task(_watch, name=WATCH_TASK)
app.task(_resend, name=RESEND_TASK)
tidy = app.task(_tidy, name="fedsense.tidy")
setup_logging.connect(_start_logging)
worker_ready.connect(_start_reconciler)

# What imports left behind is never garbage, and looking through torch's takes a tenth of a second.
gc.freeze()
