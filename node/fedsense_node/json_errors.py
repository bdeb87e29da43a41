"""A node answers errors as the platform does, so that the caller's `Transport` raises them."""

from flask import Flask, Response

from fedsense.api import Failure
from fedsense.errors import FedsenseError
from fedsense.http_errors import status_of


def json_app(name: str) -> Flask:
    app = Flask(name)
    app.register_error_handler(FedsenseError, _explain)
    return app


def _explain(error: FedsenseError) -> Response:
    failure = Failure(error=str(error))
    return Response(failure.to_bytes(), status_of(error), mimetype="application/json")
