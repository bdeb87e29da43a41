"""HTTP to one platform: pinned TLS, bounded answers, and failures as fedsense errors."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any, TypeVar, cast
from urllib.parse import urlencode, urlsplit

import requests
import urllib3
from pydantic_core import to_json
from requests.adapters import HTTPAdapter

from fedsense.api import LONGEST_POLL_SECONDS, PREFIX, Failure
from fedsense.errors import BadInputError, UnreachableError
from fedsense.http_errors import error_for
from fedsense.wire.records import Record
from fedsense_client.links import Link

Expected = TypeVar("Expected", bound=Record)
Answer = TypeVar("Answer")

# Longer than a supervisor takes to notice a hung web server, and to start another.
RESTART_SECONDS = 300

_LARGEST_ANSWER = 32 << 20
_LONGEST_MESSAGE = 2000
_TIMEOUT = urllib3.Timeout(connect=10, read=6 * LONGEST_POLL_SECONDS)
_LONGEST_PAUSE_SECONDS = 2
_NOT_CONNECTED = (urllib3.exceptions.NewConnectionError, urllib3.exceptions.ConnectTimeoutError)

_log = logging.getLogger(__name__)


class _NotSentError(UnreachableError):
    """No connection was made, so the request cannot have had any effect."""


def retrying(
    request: Callable[[], Answer],
    seconds: float = RESTART_SECONDS,
    on: type[UnreachableError] = UnreachableError,
) -> Answer:
    """Repeats a request through an outage of up to so many seconds."""
    pause, until = 0.1, None
    while True:
        try:
            return request()
        except on as error:
            if until is None and seconds:
                _log.warning("Waiting for the platform: %s", error)
            until = until or time.monotonic() + seconds
            if time.monotonic() >= until:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


class _PinnedAdapter(HTTPAdapter):
    """Accepts the one certificate with this fingerprint, in place of an authority's word."""

    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        super().__init__()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, False, cert)
        return host, pool | {"assert_fingerprint": self._fingerprint}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The fingerprint is checked as each connection is made."""


class Transport:
    def __init__(self, link: Link, token: str | None = None) -> None:
        self.url = link.platform
        self._base_path = urlsplit(self.url).path
        self.token = token and token.strip()
        # For how many seconds a request waits out an outage.
        self.patience = 0.0
        self.session = requests.Session()
        self.session.max_redirects = 0
        # Bodies and headers, of whoever borrows the session too.
        self.bytes_sent = 0
        self.session.hooks["response"].append(self._answered)
        # Proxies and certificates come from the environment once, not again for every request.
        found = self.session.merge_environment_settings(self.url, {}, None, None, None)
        self.session.trust_env = False
        self.session.verify = found["verify"]
        if self.url.startswith("https://"):
            self.session.proxies = found["proxies"]
        if link.fingerprint:
            self.session.mount("https://", _PinnedAdapter(link.fingerprint))

    def call(self, expected: type[Expected], method: str, path: str, **request: Any) -> Expected:
        answer = self.fetch(method, PREFIX + path, **request)
        return expected.parse(answer, f"the answer from {self.url}")

    def fetch(self, method: str, path: str, most: int = _LARGEST_ANSWER, **request: Any) -> bytes:
        """A request that changes anything is never repeated once it may have arrived."""
        once = partial(self._fetch_once, method, path, most, **request)
        return retrying(once, self.patience, UnreachableError if method == "GET" else _NotSentError)

    def _fetch_once(
        self,
        method: str,
        path: str,
        most: int,
        *,
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        data: bytes | None = None,
        json: Any = None,
    ) -> bytes:
        target = self._base_path + path + (f"?{urlencode(params)}" if params else "")
        sent = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        sent |= headers or {}
        if json is not None:
            data, sent["Content-Type"] = to_json(json), "application/json"
        try:
            with self._pool.urlopen(
                method,
                target,
                data,
                sent,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=_TIMEOUT,
                preload_content=False,
            ) as response:
                self._count(target, sent, len(data or b""))
                is_ok = response.status < HTTPStatus.MULTIPLE_CHOICES
                content = self._content(response, most if is_ok else _LARGEST_ANSWER)
        except urllib3.exceptions.SSLError as error:
            raise UnreachableError(f"no trusted connection to {self.url}: {error}") from None
        # A `ValueError` names the header that it refuses, which may hold the token.
        except (urllib3.exceptions.HTTPError, requests.RequestException, ValueError) as error:
            kind = _NotSentError if isinstance(error, _NOT_CONNECTED) else UnreachableError
            raise kind(f"cannot reach {self.url} ({type(error).__name__})") from None
        if not is_ok:
            raise error_for(response.status, self._complaint(response.status, content))
        return content

    @cached_property
    def _pool(self) -> urllib3.HTTPConnectionPool:
        """The session's own connections. Going through requests doubles the cost of a call."""
        adapter = cast(HTTPAdapter, self.session.get_adapter(self.url))
        verify, probe = self.session.verify, requests.Request("GET", self.url).prepare()
        pool = adapter.get_connection_with_tls_context(probe, verify, self.session.proxies)
        adapter.cert_verify(pool, self.url, verify, None)  # type: ignore[no-untyped-call]
        return cast(urllib3.HTTPConnectionPool, pool)

    def _content(self, response: urllib3.BaseHTTPResponse, most: int) -> bytes:
        content = response.read(most + 1, decode_content="Content-Encoding" in response.headers)
        if len(content) > most:
            response.close()
            raise BadInputError(f"{self.url} sent more than the {most:,} bytes expected")
        # A connection that drops among the headers looks like a whole answer with no body.
        has_body = response.status in (HTTPStatus.OK, HTTPStatus.CREATED)
        is_empty = has_body and not content and response.headers.get("Content-Length") != "0"
        if is_empty or response.length_remaining:
            raise urllib3.exceptions.ProtocolError
        return content

    def _complaint(self, status: int, content: bytes) -> str:
        try:
            told = Failure.parse(content).error[:_LONGEST_MESSAGE]
        except BadInputError:
            return f"{self.url} answered {status}. Is it a fedsense platform?"
        # It may be shown in a terminal, which obeys control characters.
        return "".join(each if each.isprintable() else " " for each in told)

    def _count(self, target: str, headers: Mapping[str, str], body_bytes: int) -> None:
        self.bytes_sent += len(target) + body_bytes
        self.bytes_sent += sum(len(name) + len(value) + 4 for name, value in headers.items())

    def _answered(self, response: requests.Response, **sending: Any) -> None:
        sent = response.request
        self._count(sent.path_url, sent.headers, int(sent.headers.get("Content-Length", 0)))
        # The chain's client reads whole answers, and requests reads a redirection's unasked.
        if not sending["stream"] or response.is_redirect:
            response.iter_content = partial(self._whole, response)  # type: ignore[method-assign]

    def _whole(self, response: requests.Response, *_: object) -> Iterator[bytes]:
        try:
            yield self._content(response.raw, _LARGEST_ANSWER)
        except urllib3.exceptions.HTTPError as error:
            raise requests.ConnectionError(error) from None
