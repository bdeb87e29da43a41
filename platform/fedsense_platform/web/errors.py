"""Every failure as a status and one message: JSON for programs, and a page for people."""

import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Response, jsonify, request
from flask_wtf.csrf import CSRFError
from redis import RedisError
from sqlalchemy.exc import OperationalError

from fedsense import api
from fedsense.errors import FedsenseError
from fedsense.http_errors import status_of
from fedsense_platform.db.database import is_disk_full
from fedsense_ui import error_page

log = logging.getLogger(__name__)

_FOR_PROGRAMS = (api.PREFIX.rpartition("/")[0] + "/", "/rpc", "/ipfs/")


def answer_errors(app: APIFlask) -> None:
    @app.errorhandler(FedsenseError)
    def refused(error: FedsenseError) -> Response:
        return failure(str(error), status_of(error))

    @app.errorhandler(RedisError)
    def without_redis(error: RedisError) -> Response:
        return failure("the platform cannot reach its queue", HTTPStatus.SERVICE_UNAVAILABLE)

    @app.errorhandler(OperationalError)
    def without_database(error: OperationalError) -> Response:
        app.extensions["heartbeat"].note_failure()
        log.error("the database failed: %s", error.orig)
        cause = "its disk is full" if is_disk_full(error) else "its web log says why"
        message = f"the platform cannot use its database: {cause}"
        return failure(message, HTTPStatus.SERVICE_UNAVAILABLE)

    @app.errorhandler(CSRFError)
    def forged(error: CSRFError) -> Response:
        message = "that form is out of date, or came from another site. Go back and reload it"
        return failure(message, HTTPStatus.BAD_REQUEST)

    @app.error_processor
    def malformed(error: HTTPError) -> Response:
        message = "; ".join(_problems(error.detail)) or _plainly(error)
        response = failure(message, error.status_code)
        response.headers.update(error.headers)
        return response


def failure(message: str, status: int) -> Response:
    if not request.path.startswith(_FOR_PROGRAMS):
        return error_page(status, message, "layout.html")
    response = jsonify(error=message)
    response.status_code = status
    return response


def _plainly(error: HTTPError) -> str:
    match error.status_code:
        case HTTPStatus.NOT_FOUND:
            return "there is nothing at this address"
        case HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return f"the request is past its limit of {request.max_content_length:,} bytes"
        case HTTPStatus.INTERNAL_SERVER_ERROR:
            return "the platform failed on this request. Its web log says why"
    return str(error.message)


def _problems(detail: Any) -> Iterator[str]:
    for fields in (detail or {}).values():
        for name, messages in fields.items():
            yield from (f"{name}: {message}" for message in messages)
