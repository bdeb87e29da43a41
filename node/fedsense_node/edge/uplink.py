"""An edge's session with its platform."""

import secrets
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from fedsense.api import PREFIX, Granted, RoundStatusQuery
from fedsense.errors import ForbiddenError, UnreachableError
from fedsense.topologies.edges.messages import (
    EdgeSession,
    EdgeStatus,
    PartialAggregate,
    Receipts,
    Start,
)
from fedsense.wire.messages import Receipt
from fedsense.wire.records import Record
from fedsense.wire.signatures import Signer
from fedsense_client import Membership, Platform

_Answer = TypeVar("_Answer", bound=Record)


def name_edge(operator: Platform, task: int, edge_id: str) -> Granted:
    return operator.http.call(Granted, "POST", f"/tasks/{task}/edges", json={"id": edge_id})


def dismiss_edge(operator: Platform, task: int, address: str) -> None:
    operator.http.fetch("DELETE", f"{PREFIX}/tasks/{task}/edges/{address}")


class Uplink:
    def __init__(self, platform: Platform, task: int, signer: Signer, url: str) -> None:
        """`url` is where the edge serves this task."""
        token = secrets.token_urlsafe(32)
        session_hash = sha256(token.encode()).hexdigest()
        self._request = EdgeSession.signed(signer, platform.domain, task, url, session_hash)
        self.platform, self.task, self.signer, self.url = platform, task, signer, url
        self._session = Membership(platform.http, task, token)
        self._saw_outage = False
        self._open_session()

    def status(self, after: int | None = None) -> EdgeStatus:
        """At once, or else when a round later than `after` opens or time runs out."""
        query = RoundStatusQuery(wait=0) if after is None else RoundStatusQuery(opened=after)
        return self._call(EdgeStatus, "GET", "/edge/docket", params=query.model_dump())

    def start(self) -> Start:
        return self._call(Start, "GET", "/edge/start")

    def send(self, aggregate: PartialAggregate, sealed_sum: bytes) -> tuple[Receipt, ...]:
        content = aggregate.packed_with(sealed_sum)
        return self._call(Receipts, "POST", "/edge/parcels", data=content).receipts

    def hand_over(self, number: int, content: bytes) -> None:
        self._session.send("POST", f"/edge/rounds/{number}/originals", data=content)

    def _open_session(self) -> None:
        path = f"{PREFIX}/tasks/{self.task}/edge/session"
        self.platform.http.fetch("POST", path, json=self._request.model_dump())

    def _call(self, expected: type[_Answer], method: str, path: str, **request: Any) -> _Answer:
        call = partial(self._session.call, expected, method, path, **request)
        after_outage = self._saw_outage
        try:
            try:
                answer = call()
            except ForbiddenError:
                # A restored platform may not know this session. Otherwise another has replaced it.
                if not after_outage:
                    raise
                self._open_session()
                answer = call()
        except UnreachableError:
            self._saw_outage = True
            raise
        self._saw_outage = False
        return answer
