"""A kubo node's API. Only this module imports ipfshttpclient, which participants do not install."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from math import ceil
from typing import Any
from urllib.parse import urlsplit

import ipfshttpclient
import requests
from ipfshttpclient import exceptions

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.wire.cid import BLOCK_BYTES, cid_of
from fedsense_chain.content import NotLocatedError, read_verified, too_slow
from fedsense_chain.errors import UnavailableError

# ipfshttpclient passes urllib3 a retired option, about which a user can do nothing.
warnings.filterwarnings("ignore", "The 'strict' parameter", FutureWarning, "urllib3")

_FILES_WORTH_A_REQUEST, _REQUESTS_AT_ONCE = 8, 4
_LINKS_ONLY = {"resolve-type": "false", "size": "false"}


class IpfsStore:
    """A `ContentStore` that also writes. Threads may share it.

    With `offline`, a node answers from its own blocks, and says at once what it lacks.
    """

    def __init__(
        self, url: str, token: str | None = None, *, timeout: float = 30, offline: bool = False
    ) -> None:
        parts = urlsplit(url)
        self._host = f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
        self._multiaddr = "/dns/{}/tcp/{}/{}".format(*self._host.rsplit(":", 1), parts.scheme)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout
        self._offline = offline
        self._idle: list[Any] = []

    def add(self, content: bytes) -> str:
        return self.add_many([content])[0]

    def add_many(self, contents: Sequence[bytes]) -> list[str]:
        cids = [cid_of(content) for content in contents]
        self.add_named(dict(zip(cids, contents, strict=True)))
        return cids

    def add_named(self, by_cid: Mapping[str, bytes]) -> None:
        """Store and pin all of them."""
        named = list(by_cid.items())
        # A node syncs one request's files in turn. Requests side by side share the disk's flushes.
        count = min(ceil(len(named) / _FILES_WORTH_A_REQUEST), _REQUESTS_AT_ONCE)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(self._add_batch, [dict(named[at::count]) for at in range(count)]))

    def _add_batch(self, by_cid: Mapping[str, bytes]) -> None:
        with self._client() as client:
            added = client.add(
                *(_File(cid, content) for cid, content in by_cid.items()),
                # One pin for the batch is many times faster than one for each file.
                wrap_with_directory=True,
                cid_version=1,
                raw_leaves=True,
                chunker=f"size-{BLOCK_BYTES}",
                # Waiting for the node to announce the content is no part of storing it.
                offline=True,
            )
        if missing := by_cid.keys() - {item["Hash"] for item in added}:
            raise FedsenseError(f"IPFS at {self._host} stored {min(missing)} under another CID")

    def get(self, cid: str, max_bytes: int) -> bytes:
        with self._client() as client:
            try:
                return self._read(client, cid, max_bytes)
            except exceptions.TimeoutError:
                raise too_slow(cid) from None
            except exceptions.ErrorResponse as error:
                # A platform's node asks for a token. Any other may never have had the content.
                if self._offline or (self._headers and "not found locally" in str(error)):
                    raise UnavailableError(f"{cid} is unavailable: {error}") from None
                raise NotLocatedError(f"IPFS at {self._host} did not find {cid}: {error}") from None

    def _read(self, client: Any, cid: str, max_bytes: int) -> bytes:
        stream = client.cat(cid, length=max_bytes + 1, stream=True, offline=self._offline)
        try:
            with stream as pieces:
                return read_verified(cid, pieces, max_bytes, self._timeout)
        except (exceptions.Error, requests.RequestException):
            # A reply breaks off alike when a later block is missing and when the node goes down.
            for link in client.ls(cid, opts=_LINKS_ONLY, offline=True)["Objects"][0]["Links"] or []:
                client.cat(link["Hash"], offline=self._offline)
            raise too_slow(cid) from None

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """One that no other thread is using."""
        try:
            client = self._idle.pop()
        except IndexError:
            # `connect()` refuses any recent daemon for its version.
            client = ipfshttpclient.Client(
                self._multiaddr,
                chunk_size=BLOCK_BYTES,
                session=True,
                headers=self._headers,
                timeout=self._timeout,
            )
        try:
            yield client
        except (exceptions.ErrorResponse, exceptions.StatusError) as error:
            raise UnreachableError(f"IPFS at {self._host} refused a request: {error}") from None
        except (exceptions.Error, requests.RequestException) as error:
            cause = type(error).__name__
            raise UnreachableError(f"IPFS at {self._host} is out of reach ({cause})") from None
        self._idle.append(client)


class _File(BytesIO):
    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self.name = name
