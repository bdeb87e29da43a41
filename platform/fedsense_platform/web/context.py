"""What a request handler can reach."""

from flask import current_app

from fedsense_platform.backend import Backend
from fedsense_platform.web.audits import Audits
from fedsense_platform.web.bulletin import Bulletin


def backend() -> Backend:
    found: Backend = current_app.extensions["backend"]
    return found


def audits() -> Audits:
    found: Audits = current_app.extensions["audits"]
    return found


def bulletin() -> Bulletin:
    found: Bulletin = current_app.extensions["bulletin"]
    return found
