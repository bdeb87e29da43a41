"""What a request handler can reach."""

from flask import current_app

from fedsense_platform.backend import Backend
from fedsense_platform.web.bulletin import Bulletin


def backend() -> Backend:
    found: Backend = current_app.extensions["backend"]
    return found


def bulletin() -> Bulletin:
    found: Bulletin = current_app.extensions["bulletin"]
    return found
