"""Limits on requests and on sign-in attempts.

`limits`, on which Flask-Limiter is built, keeps its windows by the wall clock, scans every key each
10 ms under load, and documents no way to take back an attempt, as a correct password must.
"""

import threading
from collections import Counter
from http import HTTPStatus
from time import monotonic

from flask import Response, request

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense_platform.db import sign_ins
from fedsense_platform.db.accounts import token_hash
from fedsense_platform.db.tables import Operator
from fedsense_platform.web.context import backend
from fedsense_platform.web.errors import failure

_MINUTE = 60
_ATTEMPT_SECONDS = 900
_ATTEMPTS_AT_NAME_FROM_ADDRESS = 5
_ATTEMPTS_FROM_ADDRESS = 50
_ATTEMPTS_AT_NAME = 100


class TooManyAttemptsError(BadInputError):
    pass


class RequestLimit:
    """Counts each minute's requests from each address and under each token, in this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter[tuple[str, int]]()
        self._ends_at = 0.0

    def check(self) -> Response | None:
        senders = {"address": request.remote_addr, "key": request.headers.get("Authorization")}
        for kind, sender in senders.items():
            most = getattr(LIMITS, f"requests_per_{kind}")
            if sender and self._count(kind, sender) > most:
                message = (
                    f"this {kind} is past the limit of {most:,} requests a minute "
                    f"(FEDSENSE_MAX_REQUESTS_PER_{kind.upper()})"
                )
                response = failure(message, HTTPStatus.TOO_MANY_REQUESTS)
                response.headers["Retry-After"] = str(int(self._ends_at - monotonic()) + 1)
                return response
        return None

    def _count(self, kind: str, sender: str) -> int:
        with self._lock:
            if monotonic() >= self._ends_at:
                self._counts.clear()
                self._ends_at = monotonic() + _MINUTE
            self._counts[kind, hash(sender)] += 1
            return self._counts[kind, hash(sender)]


def check_password(name: str, password: str) -> Operator | None:
    """An attempt is counted before it is checked, so that parallel guesses get no further."""
    hashed, address = token_hash(name), request.remote_addr
    limits = {
        f"fedsense:attempts:{hashed}:{address}": _ATTEMPTS_AT_NAME_FROM_ADDRESS,
        f"fedsense:attempts:{address}": _ATTEMPTS_FROM_ADDRESS,
        f"fedsense:attempts:{hashed}": _ATTEMPTS_AT_NAME,
    }
    if any(_add_attempts(key, 1) > most for key, most in limits.items()):
        raise TooManyAttemptsError(
            f"there were too many attempts. Try again in {_ATTEMPT_SECONDS // 60} minutes"
        )
    found = sign_ins.with_password(backend().db, name, password)
    if found is not None:
        own, *shared = limits
        backend().signals.redis.delete(own)
        for key in shared:
            _add_attempts(key, -1)
    return found


def _add_attempts(key: str, attempts: int) -> int:
    """A counter is always created with an expiry, or it would in the end lock people out."""
    pipeline = backend().signals.redis.pipeline()
    pipeline.set(key, 0, ex=_ATTEMPT_SECONDS, nx=True)
    pipeline.incrby(key, attempts)
    return int(pipeline.execute()[-1])
