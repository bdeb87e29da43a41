"""Every failure as a status and one message."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Response, jsonify
from redis import RedisError

from fedsense.errors import (
    BadInputError,
    FedsenseError,
    ForbiddenError,
    NotFoundError,
    TooLateError,
    UnreachableError,
)

# The first that fits.
_STATUSES: dict[type[Exception], HTTPStatus] = {
    NotFoundError: HTTPStatus.NOT_FOUND,
    ForbiddenError: HTTPStatus.FORBIDDEN,
    TooLateError: HTTPStatus.CONFLICT,
    BadInputError: HTTPStatus.BAD_REQUEST,
    UnreachableError: HTTPStatus.SERVICE_UNAVAILABLE,
    FedsenseError: HTTPStatus.CONFLICT,
}


def answer_errors(app: APIFlask) -> None:
    @app.errorhandler(FedsenseError)
    def refused(error: FedsenseError) -> Response:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        return failure(str(error), status)

    @app.errorhandler(RedisError)
    def without_redis(error: RedisError) -> Response:
        return failure("the platform cannot reach its queue", HTTPStatus.SERVICE_UNAVAILABLE)

    @app.error_processor
    def malformed(error: HTTPError) -> Response:
        response = failure(
            "; ".join(_problems(error.detail)) or str(error.message), error.status_code
        )
        response.headers.update(error.headers)
        return response


def failure(message: str, status: int) -> Response:
    response = jsonify(error=message)
    response.status_code = status
    return response


def _problems(detail: Any) -> Iterator[str]:
    for fields in (detail or {}).values():
        for name, messages in fields.items():
            yield from (f"{name}: {message}" for message in messages)
