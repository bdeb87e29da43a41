"""How errors cross HTTP: the status that a server answers, and what its client raises again."""

from http import HTTPStatus

from fedsense.errors import (
    BadInputError,
    FedsenseError,
    ForbiddenError,
    NotFoundError,
    RemovedError,
    TooLateError,
    UnreachableError,
)

# Servers answer with the first status whose error fits. The rest are only read by clients.
_ERRORS: dict[int, type[FedsenseError]] = {
    HTTPStatus.FORBIDDEN: ForbiddenError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.CONFLICT: TooLateError,
    HTTPStatus.GONE: RemovedError,
    HTTPStatus.BAD_REQUEST: BadInputError,
    HTTPStatus.SERVICE_UNAVAILABLE: UnreachableError,
    HTTPStatus.UNAUTHORIZED: ForbiddenError,
    HTTPStatus.REQUEST_TIMEOUT: UnreachableError,
    HTTPStatus.TOO_MANY_REQUESTS: UnreachableError,
}


def status_of(error: FedsenseError) -> int:
    """Any other error is a conflict: the request was sound, but the server's state refuses it."""
    fitting = (status for status, kind in _ERRORS.items() if isinstance(error, kind))
    return next(fitting, HTTPStatus.CONFLICT)


def error_for(status: int, message: str) -> FedsenseError:
    """A redirection, such as a proxy's page during maintenance, is worth another try too."""
    is_askers_fault = HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR
    return _ERRORS.get(status, BadInputError if is_askers_fault else UnreachableError)(message)
