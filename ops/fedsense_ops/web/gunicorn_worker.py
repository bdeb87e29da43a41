"""A gunicorn worker that no one client can hold up, by being slow or by connecting often.

No setting or hook of gunicorn limits one address's connections, times a handshake, a body or a slow
reader, or keeps TLS to one listener. So this extends its threaded worker, of one major version.

Sockets stay blocking, as a timeout would add system calls to every read. Each connection notes
until when it will wait, and the worker's own loop wakes those that are overdue once a second.
"""

import copy
import errno
import logging
import select
import socket
from collections import defaultdict
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker

from fedsense.api import Failure
from fedsense.limits import LIMITS

log = logging.getLogger(__name__)

_LINGER_MS = 500
_MEGABYTE = 1_000_000
_SECONDS_PER_BYTE = LIMITS.seconds_per_megabyte / _MEGABYTE
_TOO_SLOW = Failure(
    error=f"the request is past the limit of {LIMITS.stall_seconds} s without progress, or of "
    f"{LIMITS.seconds_per_megabyte:,} s a megabyte "
    "(FEDSENSE_MAX_STALL_SECONDS, FEDSENSE_MAX_SECONDS_PER_MEGABYTE)"
).to_bytes()
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(_TOO_SLOW), _TOO_SLOW)
)


class _DeadlineSocket:
    """Times each wait for the client. The time that the platform itself takes is not counted."""

    def __init__(self, wrapped: socket.socket) -> None:
        self.wrapped = wrapped
        self.read_by = self.sent_by = inf
        # The seconds left to wait. Bytes earn some back, but a trickle earns too little.
        self.allowance: float = LIMITS.stall_seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    def recv(self, size: int) -> bytes:
        due = self.read_by = monotonic() + self.allowance
        try:
            received = self.wrapped.recv(size)
        finally:
            self.read_by = inf
        left = due - monotonic()
        if left <= 0:
            self.sendall(_TIMED_OUT)
            self.wrapped.shutdown(socket.SHUT_WR)
            raise ConnectionResetError(errno.ECONNRESET, "the client is too slow")
        self.allowance = min(left + len(received) * _SECONDS_PER_BYTE, LIMITS.stall_seconds)
        return received

    def sendall(self, content: bytes) -> None:
        view = memoryview(content)
        try:
            for start in range(0, len(view), _MEGABYTE):
                part = view[start : start + _MEGABYTE]
                self.sent_by = monotonic() + LIMITS.stall_seconds + len(part) * _SECONDS_PER_BYTE
                self.wrapped.sendall(part)
        finally:
            self.sent_by = inf


class _Connection(TConn):  # type: ignore[misc]
    sock: Any

    def __init__(self, same_address: set["_Connection"], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._same_address, self._ready_by = same_address, inf
        same_address.add(self)

    def init(self) -> None:
        """Gunicorn calls this before each request."""
        if not self.initialized:
            self._ready_by = monotonic() + LIMITS.stall_seconds
            super().init()  # with the TLS handshake
            self._ready_by = inf
            self.sock = self.parser.unreader.sock = _DeadlineSocket(self.sock)
        self.sock.allowance = LIMITS.stall_seconds

    def has_more_within(self, milliseconds: int) -> bool:
        waiting = select.poll()
        waiting.register(self.sock.fileno(), select.POLLIN)
        return bool(self.parser.unreader.buf.getvalue() or waiting.poll(milliseconds))

    def wake_if_overdue(self, now: float) -> None:
        sock = self.sock
        if not isinstance(sock, _DeadlineSocket):
            if now > self._ready_by:
                _shut(sock, socket.SHUT_RDWR)
        elif now > sock.sent_by:
            _shut(sock.wrapped, socket.SHUT_RDWR)
        elif now > sock.read_by:
            _shut(sock.wrapped, socket.SHUT_RD)

    def close(self, graceful: bool = False) -> None:
        """Never waits for the client to hang up, since this runs in the loop that serves all."""
        super().close()
        self._same_address.discard(self)


class FairWorker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._by_address = defaultdict[str, set[_Connection]](set)
        self._refused = 0
        self._next_sweep = 0.0
        # Gunicorn puts TLS on every address or none. The first is loopback, which stays plain.
        self._loopback = self.cfg.address[0]
        self._plain = copy.deepcopy(self.cfg)
        self._plain.set("certfile", None)
        self._plain.set("keyfile", None)

    def accept(self, listener: Any) -> None:
        try:
            sock, client = listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        same_address = self._by_address[client[0]]
        if len(same_address) >= LIMITS.connections_per_address:
            self._refused += 1
            sock.close()
            return
        self.nr_conns += 1
        server = listener.getsockname()
        cfg = self._plain if server == self._loopback else self.cfg
        self.enqueue_req(_Connection(same_address, cfg, sock, client, server))

    def handle(self, conn: _Connection) -> Any:
        kept = super().handle(conn)
        # An agent's next request often comes soon. Waiting spares it two changes of thread.
        while kept is True and self.alive and conn.has_more_within(_LINGER_MS):
            kept = super().handle(conn)
        if not kept:
            close_graceful(getattr(conn.sock, "wrapped", conn.sock))
        return kept

    def notify(self) -> None:
        """Every kind of gunicorn worker calls this on each pass of its loop."""
        super().notify()
        if (now := monotonic()) < self._next_sweep:
            return
        self._next_sweep = now + 1
        for address, same_address in list(self._by_address.items()):
            for connection in same_address:
                connection.wake_if_overdue(now)
            if not same_address:
                del self._by_address[address]
        if self._refused:
            message = "connections were past FEDSENSE_MAX_CONNECTIONS_PER_ADDRESS, and were closed"
            log.warning(message, extra={"connections": self._refused})
            self._refused = 0


def _shut(sock: socket.socket, how: int) -> None:
    # The base class's method leaves alone the TLS state, which another thread is using.
    with suppress(OSError):
        socket.socket.shutdown(sock, how)
