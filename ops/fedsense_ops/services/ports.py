"""Chooses each service's port once, and remembers it in the home."""

import errno
import os
import random
import socket
from collections.abc import Collection, Iterable

from fedsense.errors import BadInputError
from fedsense_platform.settings import LOOPBACK, Settings

# Below the ephemeral ports, and a wide range, so that two homes rarely choose the same.
_CHOICES = range(20_000, 32_768)


def assign(settings: Settings, services: Iterable[str]) -> Settings:
    """Give each service a free port: the one it had, where it can.

    Only the platform knows the stores' ports, so they may move. The web port is in invitations
    and bookmarks, so it stays, like any port that the environment names.
    """
    chosen: dict[str, int] = {}
    for service in services:
        key = f"{service}_port"
        variable = f"FEDSENSE_{key.upper()}"
        port = getattr(settings, key)
        error = _bind_error(LOOPBACK, port, chosen.values())
        if error and (service == "web" or os.environ.get(variable)):
            raise BadInputError(
                f"{service} cannot listen on port {port}: {error}. "
                f"Free it, or name another in {variable}"
            )
        chosen[key] = free_port(chosen.values()) if error or not port else port
    is_public = settings.tls_port and "web_port" in chosen
    if is_public and (error := _bind_error(settings.tls_host, settings.tls_port, chosen.values())):
        raise BadInputError(f"cannot serve {settings.url} on port {settings.tls_port}: {error}")
    swarm = str(settings.ipfs_swarm_host), settings.ipfs_swarm_port
    is_online = settings.ipfs_swarm_port and "ipfs_port" in chosen
    if is_online and (error := _bind_error(*swarm, [*chosen.values(), settings.tls_port])):
        raise BadInputError(f"IPFS cannot go online on port {settings.ipfs_swarm_port}: {error}")
    return Settings.remember(settings.home, **chosen)


def free_port(taken: Collection[int] = ()) -> int:
    candidates = random.SystemRandom().sample(_CHOICES, len(_CHOICES))
    return next(port for port in candidates if not _bind_error(LOOPBACK, port, taken))


def _bind_error(host: str, port: int, taken: Collection[int]) -> str | None:
    if port in taken:
        return os.strerror(errno.EADDRINUSE)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return os.strerror(error.errno) if error.errno else str(error)
    return None
