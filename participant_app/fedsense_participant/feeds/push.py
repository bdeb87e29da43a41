"""A small listener for sensors on the home network. It takes readings and gives nothing out."""

import hmac
import secrets
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import IPv4Address, ip_address
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Literal

import psutil
from pydantic import Field
from werkzeug.datastructures import Authorization

from fedsense.errors import BadInputError
from fedsense.wire.records import Record
from fedsense_participant.feeds.day_files import DayFiles
from fedsense_participant.feeds.feed import Feed
from fedsense_participant.feeds.payloads import LARGEST_MESSAGE, pushed_rows

_MOST_CONNECTIONS = 16
_REQUEST_SECONDS = 30


class PushSettings(Record):
    kind: Literal["push"] = "push"
    # By default, every network that this machine is on.
    host: IPv4Address = IPv4Address("0.0.0.0")
    # With 0, any free one.
    port: int = Field(8765, ge=0, le=65535)
    token: str = Field(
        default_factory=lambda: secrets.token_hex(12), pattern=r"^[A-Za-z0-9_-]{16,64}$", repr=False
    )


class PushFeed(Feed):
    def __init__(self, settings: PushSettings, folder: Path) -> None:
        super().__init__(folder)
        self.settings, self.port = settings, settings.port
        self._days = DayFiles(folder)
        self._listener: _Listener | None = None

    def start(self) -> None:
        self.stop()
        try:
            self._listener = _Listener(self)
        except OSError as error:
            where = f"{self.settings.host}:{self.port}"
            raise BadInputError(f"cannot listen for sensors on {where}: {error.strerror}") from None
        self.port = self._listener.server_address[1]
        threading.Thread(target=self._listener.serve_forever, args=[0.2], daemon=True).start()
        self.note(connected=True)

    def stop(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.shutdown()
            listener.server_close()
        self.note(connected=False)

    def urls(self) -> list[str]:
        """What to enter in a sensor, for each address of this machine. They hold the token."""
        hosts = [self.settings.host]
        if self.settings.host.is_unspecified:
            cards = psutil.net_if_addrs().values()
            own = [
                IPv4Address(a.address) for card in cards for a in card if a.family == socket.AF_INET
            ]
            hosts = sorted((h for h in own if not h.is_global), key=lambda h: h.is_loopback)
        return [f"http://{host}:{self.port}/push/{self.settings.token}" for host in hosts]

    def receive(self, message: bytes) -> None:
        rows = pushed_rows(message, datetime.now(UTC))
        if rows:
            self._days.append(rows)
            self.arrived(len(rows))


class _Listener(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = _MOST_CONNECTIONS

    def __init__(self, feed: PushFeed) -> None:
        self.feed = feed
        self._places = threading.Semaphore(_MOST_CONNECTIONS)
        super().__init__((str(feed.settings.host), feed.port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if ip_address(client_address[0]).is_global:
            self.feed.note(problem=f"{client_address[0]} is outside the home network")
            return False
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # For the whole request, so that a sender which trickles cannot keep its place.
        deadline = threading.Timer(_REQUEST_SECONDS, _hang_up, [request])
        deadline.daemon = True
        try:
            deadline.start()
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            deadline.cancel()
            self._places.release()


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def do_POST(self) -> None:
        status, text = self._take()
        if status != HTTPStatus.OK:
            self.server.feed.note(problem=f"A push from {self.client_address[0]} failed: {text}")
        body = f"{text}\n".encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's path may hold the token."""

    def _take(self) -> tuple[HTTPStatus, str]:
        if not self._has_token():
            return HTTPStatus.UNAUTHORIZED, "the token is missing or wrong"
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return HTTPStatus.LENGTH_REQUIRED, "it needs a Content-Length"
        if len(length) > 9 or int(length) > LARGEST_MESSAGE:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {LARGEST_MESSAGE:,} bytes"
        message = self.rfile.read(int(length))
        try:
            self.server.feed.receive(message)
        except BadInputError as error:
            return HTTPStatus.BAD_REQUEST, str(error)
        except OSError as error:
            return HTTPStatus.INSUFFICIENT_STORAGE, f"it cannot be stored ({error.strerror})"
        return HTTPStatus.OK, "ok"

    def _has_token(self) -> bool:
        """As the end of the path, a Basic password or a bearer token."""
        header = Authorization.from_header(self.headers.get("Authorization"))
        offered = [self.path.partition("?")[0].rstrip("/").rpartition("/")[2]]
        if header:
            offered.append(header.token or header.password or "")
        token = self.server.feed.settings.token.encode()
        return any(hmac.compare_digest(each.encode(), token) for each in offered)
