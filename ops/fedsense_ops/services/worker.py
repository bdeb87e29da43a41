"""The Celery worker that runs and settles rounds."""

import sys

from fedsense_ops.services import redis_server
from fedsense_ops.services.service import KEEP_FREED_MEMORY, Command
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> Command:
    return Command(
        [
            *(sys.executable, "-m", "celery", "--app=fedsense_worker.app:app", "--quiet", "worker"),
            *("--pool=prefork", f"--concurrency={settings.worker_processes}", "--loglevel=WARNING"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ],
        KEEP_FREED_MEMORY,
    )


def is_ready(settings: Settings) -> bool:
    return redis_server.replies(settings, "EXISTS", "fedsense:worker-alive")
