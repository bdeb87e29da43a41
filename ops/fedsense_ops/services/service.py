"""What the supervisor knows of a service."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import requests

from fedsense_platform.settings import Settings

PROBE_SECONDS = 5

# glibc hands large blocks back to the kernel at once, so each new array would fault in its pages.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Command:
    """How to start a program. Other users can read arguments, so secrets go in `environment`."""

    arguments: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)

    def environ(self, home: Path) -> dict[str, str]:
        return {**os.environ, "FEDSENSE_HOME": str(home), **self.environment}


class Service(Protocol):
    """Each service is a module with these functions."""

    def prepare(self, settings: Settings) -> Command:
        """Install and configure whatever is missing, and say how to start the service."""

    def is_ready(self, settings: Settings) -> bool:
        """Whether the service answers now."""


def direct_session() -> requests.Session:
    """An HTTP session that uses no proxy, which would see the services' secrets."""
    session = requests.Session()
    session.trust_env = False
    return session


def answers(method: str, url: str, headers: Mapping[str, str] | None = None) -> bool:
    try:
        with direct_session() as session:
            return session.request(method, url, headers=headers, timeout=PROBE_SECONDS).ok
    except requests.RequestException:
        return False
