"""Redis, behind a password. It saves nothing, because it holds nothing that cannot be lost."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fedsense.files import write_private
from fedsense_ops.services.programs import program
from fedsense_ops.services.service import PROBE_SECONDS, Command
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> Command:
    config = settings.home / "run" / "redis.conf"
    lines = [
        f"bind {settings.redis_host}",
        f"port {settings.redis_port}",
        f"requirepass {settings.secret('redis').hex()}",
        'save ""',
        # Its housekeeping, ten times a second by default, is a quarter of an idle platform's work.
        "hz 2",
    ]
    write_private(config, "\n".join(lines) + "\n")
    return Command([program("redis-server"), config])


def is_ready(settings: Settings) -> bool:
    return replies(settings, "PING")


def replies(settings: Settings, *command: str) -> bool:
    """Whether Redis is up and gives `command` a true answer."""
    try:
        with redis.Redis.from_url(
            settings.redis_url,
            socket_timeout=PROBE_SECONDS,
            socket_connect_timeout=PROBE_SECONDS,
            retry=Retry(NoBackoff(), 0),
        ) as client:
            return bool(client.execute_command(*command))
    except redis.RedisError:
        return False
