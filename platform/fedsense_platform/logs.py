"""The platform's processes log to standard error, one JSON object a line."""

import logging

from pythonjsonlogger.json import JsonFormatter

from fedsense_platform.settings import Settings

_OWN_LOGGERS = ("__main__", "fedsense_platform", "fedsense_worker")


def start_logging(service: str, settings: Settings) -> None:
    """`log_level` is for fedsense's own records. Below a warning, libraries log URLs and keys."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(
            ["levelname", "name", "process", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            static_fields={"service": service},
            timestamp="time",
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # It warns of a malformed answer with the whole URL, and the chain's holds a secret.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(settings.log_level.upper())
