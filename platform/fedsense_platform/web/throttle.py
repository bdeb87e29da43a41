"""A ceiling on the requests from one address, and under one token, counted in each process."""

import threading
from collections import Counter
from http import HTTPStatus
from time import monotonic

from flask import Response, request

from fedsense.limits import LIMITS
from fedsense_platform.web.errors import failure

_MINUTE = 60


class Throttle:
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
