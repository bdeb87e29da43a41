"""The WSGI application."""

import threading
from importlib.metadata import version

from apiflask import APIFlask
from werkzeug.routing import IntegerConverter

from fedsense import api
from fedsense.limits import LIMITS
from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.settings import Settings
from fedsense_platform.web import gateway
from fedsense_platform.web.api import (
    deltas,
    disputes,
    edges,
    members,
    operators,
    participants,
    public,
    secure_aggregation,
)
from fedsense_platform.web.audits import Audits
from fedsense_platform.web.documents import BoundedRequest
from fedsense_platform.web.errors import answer_errors
from fedsense_platform.web.metrics import monitor
from fedsense_platform.web.openapi import complete_document
from fedsense_platform.web.pages.setup import add_pages
from fedsense_platform.web.rate_limits import RequestLimit
from fedsense_platform.web.rpc import routes as rpc
from fedsense_platform.web.rpc.upstream import Upstream
from fedsense_platform.web.status_cache import StatusCache
from fedsense_platform.web.timeouts import WebBackend


class _IdConverter(IntegerConverter):
    """A number small enough for any database."""

    regex = r"[0-9]{1,9}"


def create_app(settings: Settings | None = None) -> APIFlask:
    app = APIFlask(
        __name__,
        title="fedsense",
        version=version("fedsense"),
        spec_path=f"{api.PREFIX}/openapi.json",
        docs_path=None,
    )
    app.config.update(MAX_CONTENT_LENGTH=LIMITS.document_bytes, VALIDATION_ERROR_STATUS_CODE=400)
    app.request_class = BoundedRequest
    app.url_map.converters["id"] = _IdConverter
    backend = app.extensions["backend"] = WebBackend(settings or Settings.load())
    app.extensions["status_cache"] = StatusCache(backend)
    app.extensions["audits"] = Audits(backend)
    app.extensions["upstream"] = Upstream(backend)
    heartbeat = app.extensions["heartbeat"] = Heartbeat(backend)
    threading.Thread(target=heartbeat.beat_for_ever, name="heartbeat", daemon=True).start()

    monitor(app, backend)
    app.before_request(RequestLimit().check)
    answer_errors(app)
    for part in (
        public,
        operators,
        members,
        participants,
        deltas,
        secure_aggregation,
        edges,
        disputes,
    ):
        app.register_blueprint(part.routes, url_prefix=api.PREFIX)
    app.register_blueprint(gateway.routes)
    app.register_blueprint(rpc.routes)
    complete_document(app)
    add_pages(app, backend.settings)

    return app
