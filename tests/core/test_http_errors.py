import pytest

from fedsense.errors import (
    BadInputError,
    ForbiddenError,
    NotFoundError,
    NoUpdateError,
    TooLateError,
    UnreachableError,
)
from fedsense.http_errors import error_for, status_of


@pytest.mark.parametrize(
    ("raised", "status", "raised_again"),
    [
        (BadInputError, 400, BadInputError),
        (ForbiddenError, 403, ForbiddenError),
        (NotFoundError, 404, NotFoundError),
        (TooLateError, 409, TooLateError),
        (NoUpdateError, 409, TooLateError),
        (UnreachableError, 503, UnreachableError),
    ],
)
def test_an_error_crosses_http(raised, status, raised_again):
    assert status_of(raised("why")) == status
    error = error_for(status, "why")
    assert (type(error), str(error)) == (raised_again, "why")


def test_only_failures_that_may_pass_invite_another_try():
    statuses = (302, 400, 401, 405, 408, 413, 429, 500, 502)
    passing = [each for each in statuses if isinstance(error_for(each, ""), UnreachableError)]
    assert passing == [302, 408, 429, 500, 502]
