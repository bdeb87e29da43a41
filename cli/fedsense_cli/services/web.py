"""The platform's web server."""

import sys

from fedsense_cli.services.service import Command, answers
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> Command:
    return Command([sys.executable, "-m", "fedsense_cli.services.web_server"])


def is_ready(settings: Settings) -> bool:
    return answers("GET", f"{settings.local_url}/healthz")
