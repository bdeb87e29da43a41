"""The platform's web server."""

import sys

from fedsense_ops.services.service import KEEP_FREED_MEMORY, Command, answers
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> Command:
    return Command([sys.executable, "-m", "fedsense_ops.web.server"], KEEP_FREED_MEMORY)


def is_ready(settings: Settings) -> bool:
    return answers("GET", f"{settings.local_url}/healthz")
