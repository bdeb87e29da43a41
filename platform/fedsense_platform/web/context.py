"""What a request handler can reach."""

from flask import current_app

from fedsense_platform.backend import Backend
from fedsense_platform.web.audits import Audits
from fedsense_platform.web.status_cache import StatusCache


def backend() -> Backend:
    found: Backend = current_app.extensions["backend"]
    return found


def audits() -> Audits:
    found: Audits = current_app.extensions["audits"]
    return found


def status_cache() -> StatusCache:
    found: StatusCache = current_app.extensions["status_cache"]
    return found
