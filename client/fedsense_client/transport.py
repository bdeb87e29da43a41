"""HTTP to one platform: pinned TLS, bounded answers, and failures as fedsense errors."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter

from fedsense.api import LONGEST_POLL_SECONDS, PREFIX, Failure
from fedsense.errors import (
    BadInputError,
    FedsenseError,
    ForbiddenError,
    NotFoundError,
    TooLateError,
    UnreachableError,
)
from fedsense.wire.records import Record
from fedsense_client.links import Link

Expected = TypeVar("Expected", bound=Record)

_LARGEST_ANSWER = 32 << 20
_LONGEST_MESSAGE = 2000
_ERRORS: dict[int, type[FedsenseError]] = {
    HTTPStatus.UNAUTHORIZED: ForbiddenError,
    HTTPStatus.FORBIDDEN: ForbiddenError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.REQUEST_TIMEOUT: UnreachableError,
    HTTPStatus.CONFLICT: TooLateError,
    HTTPStatus.TOO_MANY_REQUESTS: UnreachableError,
}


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
        self.token = token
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
        if self.token:
            request["headers"] = {
                "Authorization": f"Bearer {self.token}",
                **request.get("headers", {}),
            }
        timeout = (10, 6 * LONGEST_POLL_SECONDS)
        try:
            with self.session.request(
                method, self.url + path, timeout=timeout, stream=True, **request
            ) as response:
                content = b"".join(self._parts(response, most if response.ok else _LARGEST_ANSWER))
        except requests.exceptions.SSLError as error:
            raise UnreachableError(f"no trusted connection to {self.url}: {error}") from None
        except requests.RequestException as error:
            raise UnreachableError(f"cannot reach {self.url} ({type(error).__name__})") from None
        if response.ok:
            return content
        status = response.status_code
        try:
            # It may be shown in a terminal, which obeys control characters.
            told = Failure.parse(content).error[:_LONGEST_MESSAGE]
            message = "".join(each if each.isprintable() else " " for each in told)
        except BadInputError:
            message = f"{self.url} answered {status}. Is it a fedsense platform?"
        raise _ERRORS.get(status, UnreachableError if status >= 500 else BadInputError)(message)

    def _answered(self, response: requests.Response, **sending: Any) -> None:
        sent = response.request
        self.bytes_sent += len(sent.path_url) + int(sent.headers.get("Content-Length", 0))
        self.bytes_sent += sum(len(name) + len(value) + 4 for name, value in sent.headers.items())
        # The chain's client reads whole answers, and requests reads a redirection's unasked.
        if not sending["stream"] or response.is_redirect:
            parts = self._parts(response, _LARGEST_ANSWER)
            response.iter_content = lambda *_, **__: parts  # type: ignore[method-assign]

    def _parts(self, response: requests.Response, most: int) -> Iterator[bytes]:
        size = 0
        for part in requests.Response.iter_content(response, 1 << 20):
            size += len(part)
            if size > most:
                response.close()
                raise BadInputError(f"{self.url} sent more than the {most:,} bytes expected")
            yield part
        # A connection that drops among the headers looks like a whole answer with no body.
        has_body = response.status_code in (HTTPStatus.OK, HTTPStatus.CREATED)
        if has_body and not size and response.headers.get("Content-Length") != "0":
            raise requests.ConnectionError
