"""Reading content by CID from a store that is not trusted to give the right bytes."""

import time
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from typing import Protocol
from urllib.parse import quote, urlsplit

import requests
from urllib3.exceptions import HTTPError, ReadTimeoutError

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.wire.cid import cid_of
from fedsense_chain.errors import UnavailableError

# A large file on a slow link is given time, but a trickle is not.
_LEAST_BYTES_PER_SECOND = 16_000
_SEARCHED_IN_VAIN = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)


class NotLocatedError(UnreachableError):
    """A store did not find the content of a CID in time, which does not show that nobody has it."""


class ContentStore(Protocol):
    def get(self, cid: str, max_bytes: int) -> bytes:
        """The bytes that hash to `cid`.

        Raises `UnavailableError` if their keeper says that it lacks them, or the store gives other
        or more bytes. Any other failure is an `UnreachableError`, and says nothing of the content.
        """


class Gateway:
    """Any server that answers `GET {url}/ipfs/{cid}`, such as a platform."""

    def __init__(
        self, url: str, *, session: requests.Session | None = None, timeout: float = 30
    ) -> None:
        self._url = url.rstrip("/")
        self._session = session or requests.Session()
        self._timeout = timeout

    def get(self, cid: str, max_bytes: int) -> bytes:
        try:
            with self._ask(cid) as response:
                if response.status_code != HTTPStatus.OK:
                    raise self._refusal(cid, response)
                # `read1` gives whatever has come, where `iter_content` would wait out a trickle.
                read = partial(response.raw.read1, 1 << 20, decode_content=True)
                return read_verified(cid, iter(read, b""), max_bytes, self._timeout)
        except (requests.ReadTimeout, ReadTimeoutError):
            raise too_slow(cid) from None
        # requests raises `ValueError` at a redirection to an address that it cannot read.
        except (requests.RequestException, HTTPError, ValueError) as error:
            cause = type(error).__name__
            raise UnreachableError(f"{self._url} is out of reach ({cause})") from None

    def _ask(self, cid: str) -> requests.Response:
        """Follows one redirection alone: kubo's, to the content's own subdomain of the gateway.

        Any other would let a stranger's server aim requests at this machine's network.
        """
        get = partial(self._session.get, stream=True, timeout=self._timeout, allow_redirects=False)
        response = get(f"{self._url}/ipfs/{quote(cid, safe='')}")
        gateway = urlsplit(self._url)
        subdomain = f"{cid}.ipfs.{gateway.netloc}"
        moved = f"{gateway.scheme}://{subdomain}/"
        if not response.is_redirect or response.headers["Location"] != moved:
            return response
        response.close()
        if gateway.hostname == "localhost":  # Not every system resolves its subdomains.
            return get(f"{self._url}/", headers={"Host": subdomain})
        return get(moved)

    def _refusal(self, cid: str, response: requests.Response) -> FedsenseError:
        status = response.status_code
        # Platforms and edges keep what they serve, and refuse in JSON. A gateway only searches.
        is_keeper = response.headers.get("Content-Type") == "application/json"
        if status == HTTPStatus.NOT_FOUND and is_keeper:
            return UnavailableError(f"{cid} is unavailable: HTTP {status}")
        if status in _SEARCHED_IN_VAIN:
            return NotLocatedError(f"{self._url} did not find {cid} (HTTP {status})")
        moved = f", to {response.headers['Location'][:200]!r}" if response.is_redirect else ""
        return UnreachableError(f"{self._url} answered with HTTP {status}{moved}")


def read_verified(cid: str, pieces: Iterable[bytes], max_bytes: int, timeout: float) -> bytes:
    started = time.monotonic()
    received, size = [], 0
    for piece in pieces:
        received.append(piece)
        size += len(piece)
        if size > max_bytes:
            raise UnavailableError(f"{cid} is larger than the {max_bytes:,} bytes expected")
        if time.monotonic() - started > timeout + size / _LEAST_BYTES_PER_SECOND:
            raise too_slow(cid)
    content = b"".join(received)
    if cid_of(content) != cid:
        raise UnavailableError(f"the bytes given for {cid} do not match it")
    return content


def too_slow(cid: str) -> NotLocatedError:
    return NotLocatedError(f"{cid} did not arrive in time")
