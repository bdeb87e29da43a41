"""The WSGI application."""

from importlib.metadata import version

from apiflask import APIFlask
from flask import Response
from werkzeug.routing import IntegerConverter

from fedsense import api
from fedsense.limits import LIMITS
from fedsense_platform.backend import Backend
from fedsense_platform.settings import Settings
from fedsense_platform.web import stores
from fedsense_platform.web.api import disputing, operating, participating, reading
from fedsense_platform.web.bulletin import Bulletin
from fedsense_platform.web.errors import answer_errors

_FAILURE_SCHEMA = api.Failure.model_json_schema()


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
    app.config.update(
        MAX_CONTENT_LENGTH=LIMITS.document_bytes,
        VALIDATION_ERROR_STATUS_CODE=400,
        VALIDATION_ERROR_SCHEMA=_FAILURE_SCHEMA,
        HTTP_ERROR_SCHEMA=_FAILURE_SCHEMA,
    )
    app.url_map.converters["id"] = _IdConverter
    backend = app.extensions["backend"] = Backend(settings or Settings.load())
    app.extensions["bulletin"] = Bulletin(backend)

    answer_errors(app)
    for part in (reading, operating, participating, disputing):
        app.register_blueprint(part.routes, url_prefix=api.PREFIX)
    app.register_blueprint(stores.routes)

    @app.get("/healthz")
    @app.doc(hide=True)
    def alive() -> Response:
        return Response("ok\n", mimetype="text/plain")

    return app
