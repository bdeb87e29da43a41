"""Reading content by CID from a store that is not trusted to give the right bytes."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Protocol
from urllib.parse import quote

import requests
from urllib3.exceptions import HTTPError, ReadTimeoutError

from fedsense.errors import UnreachableError
from fedsense.wire.cid import cid_of
from fedsense_chain.errors import UnavailableError

# A large file on a slow link is given time, but a trickle is not.
_LEAST_BYTES_PER_SECOND = 16_000


class ContentStore(Protocol):
    def get(self, cid: str, max_bytes: int) -> bytes:
        """The bytes that hash to `cid`.

        Raises `UnavailableError` if the store lacks them, is too slow, or gives other or more
        bytes; and `UnreachableError` if the store itself is down.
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
        url = f"{self._url}/ipfs/{quote(cid, safe='')}"
        try:
            with self._session.get(
                url, stream=True, timeout=self._timeout, allow_redirects=False
            ) as response:
                if response.status_code in (429, 502, 503):
                    raise UnreachableError(f"{self._url} answered with HTTP {response.status_code}")
                if response.status_code != 200:
                    raise UnavailableError(f"{cid} is unavailable: HTTP {response.status_code}")
                # `read1` gives whatever has come, where `iter_content` would wait out a trickle.
                read = partial(response.raw.read1, 1 << 20, decode_content=True)
                return read_verified(cid, iter(read, b""), max_bytes, self._timeout)
        except (requests.ReadTimeout, ReadTimeoutError):
            raise too_slow(cid) from None
        except (requests.RequestException, HTTPError) as error:
            cause = type(error).__name__
            raise UnreachableError(f"{self._url} is out of reach ({cause})") from None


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


def too_slow(cid: str) -> UnavailableError:
    return UnavailableError(f"{cid} is unavailable: it did not arrive in time")
