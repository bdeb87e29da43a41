"""Peers' own protocol: each asks its neighbours for their models of a round.

A request is signed by its sender. A model is signed by its author and sealed to that sender, so
plain HTTP gives away nothing and can forge nothing.
"""

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from time import monotonic, sleep
from typing import Literal, NamedTuple

from flask import Response, request

from fedsense.errors import BadInputError, ForbiddenError, UnreachableError
from fedsense.spec.published import Spec
from fedsense.topologies.coalitions.anchors import ANCHOR_BYTES, Card, SigningScope, Statement
from fedsense.topologies.coalitions.gossip import Message
from fedsense.wire.encryption import SealingKey, seal
from fedsense.wire.messages import Signature, Uint32
from fedsense.wire.model import Model, largest_model_bytes
from fedsense.wire.records import Record
from fedsense.wire.signatures import Signer
from fedsense_client import Link
from fedsense_client.transport import Transport
from fedsense_node.json_errors import json_app

_PATH = "/peer/v1/model"
# A neighbour that keeps up is at most one round behind.
_ROUNDS_KEPT = 3
_LONGEST_POLL_SECONDS, _RETRY_SECONDS = 2.0, 0.2
# What a neighbour that missed the last round gets, to show that it is back.
_GRACE_SECONDS = 0.5


class ModelRequest(Record):
    round: Uint32
    wait: bool
    signature: Signature


class Reply(Record):
    """The body's first line. If it is for the round asked for, the sealed model follows."""

    format: Literal[1] = 1
    round: Uint32 = 0
    statement: Statement | None = None


class Gathered(NamedTuple):
    heard: dict[str, Message]
    # The rounds of those neighbours that have left this one behind.
    ahead: list[int]


@dataclass
class _PendingFetch:
    give_up_at: float
    answer: Message | int | None = None


class Exchange:
    def __init__(self, spec: Spec, signer: Signer, key: SealingKey, patience: float) -> None:
        self._spec, self._signer, self._key, self._scope = spec, signer, key, SigningScope(spec)
        # Half of the platform's deadline is left for training and anchoring.
        self._longest = spec.settings.deadline / 2
        self._patience = min(patience, self._longest)
        self._neighbours: Mapping[str, Card] | None = None
        self._transports: dict[str, Transport] = {}
        self._absent: set[str] = set()
        # Those whom the task's operator has removed are neither asked nor answered.
        self.removed: Collection[str] = ()
        self._offered: dict[int, Message] = {}
        self._news, self._closed = threading.Condition(), False
        self.app = json_app("peer")
        self.app.config["MAX_CONTENT_LENGTH"] = ANCHOR_BYTES
        self.app.post(_PATH)(self._answer)

    def meet(self, neighbours: Mapping[str, Card]) -> None:
        self._transports = {who: Transport(Link(card.url)) for who, card in neighbours.items()}
        with self._news:
            self._neighbours = neighbours
            self._news.notify_all()

    def offer(self, number: int, message: Message) -> None:
        with self._news:
            self._offered[number] = message
            for old in sorted(self._offered)[:-_ROUNDS_KEPT]:
                del self._offered[old]
            self._news.notify_all()

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify_all()

    def gather(self, number: int) -> Gathered:
        """Waits for each neighbour as long as it shows signs of life."""
        now = monotonic()
        fetches = {
            who: _PendingFetch(now + (_GRACE_SECONDS if who in self._absent else self._patience))
            for who in self._transports
            if who not in self.removed
        }
        for who, fetch in fetches.items():
            arguments = (who, number, fetch, now + self._longest)
            threading.Thread(target=self._fetch, args=arguments, daemon=True).start()
        with self._news:
            while not self._closed:
                ends = [each.give_up_at for each in fetches.values() if each.answer is None]
                if (left := max(ends, default=0) - monotonic()) <= 0:
                    break
                self._news.wait(left)
            answers = {who: fetch.answer for who, fetch in fetches.items()}
        self._absent = {who for who, answer in answers.items() if answer is None}
        return Gathered(
            {who: answer for who, answer in answers.items() if isinstance(answer, Message)},
            [answer for answer in answers.values() if isinstance(answer, int)],
        )

    def _fetch(self, who: str, number: int, fetch: _PendingFetch, latest: float) -> None:
        """A neighbour that was absent gets one try, and one that answers nonsense no second."""
        expected = who not in self._absent
        with suppress(BadInputError):
            while fetch.answer is None and monotonic() < fetch.give_up_at and not self._closed:
                try:
                    fetch.answer = self._ask(who, number, wait=expected)
                except UnreachableError:
                    if not expected:
                        break
                    sleep(_RETRY_SECONDS)
                else:
                    expected, fetch.give_up_at = True, min(monotonic() + self._patience, latest)
        with self._news:
            fetch.give_up_at = 0
            self._news.notify_all()

    def _ask(self, who: str, number: int, *, wait: bool) -> Message | int | None:
        """Its model, or the later round that it has reached, or None if it is not there yet."""
        signature = self._scope.sign(self._signer, f"ask {number} {who}")
        asked = ModelRequest(round=number, wait=wait, signature=signature)
        most = largest_model_bytes(self._spec.sizes) + ANCHOR_BYTES
        body = self._transports[who].fetch("POST", _PATH, most, data=asked.to_bytes())
        line, _, sealed = body.partition(b"\n")
        reply = Reply.parse(line)
        if (statement := reply.statement) is None:
            return None
        if statement.author != who or not statement.is_signed(self._scope, reply.round):
            raise BadInputError(f"{who} did not sign this")
        if reply.round != number:
            return reply.round if reply.round > number else None
        content = self._key.open(sealed, _purpose(number, who))
        if sha256(content).hexdigest() != statement.model:
            raise BadInputError(f"{who} sent another model than it signed")
        return Message(statement, Model(Model.from_bytes(content, self._spec.sizes).sections))

    def _answer(self) -> Response:
        asked, own = ModelRequest.parse(request.get_data(), "the request"), self._signer.address
        asker = self._scope.signer(f"ask {asked.round} {own}", asked.signature)

        def has_answer() -> bool:
            if self._neighbours is None:
                return False
            return asker not in self._neighbours or max(self._offered, default=0) >= asked.round

        with self._news:
            poll = min(_LONGEST_POLL_SECONDS, self._patience / 2) if asked.wait else 0
            self._news.wait_for(has_answer, poll)
            offered, neighbours = dict(self._offered), self._neighbours
        if self._closed:
            raise UnreachableError("this peer has stopped")
        if neighbours is not None and (asker not in neighbours or asker in self.removed):
            raise ForbiddenError("the request is not signed by a neighbour of this peer")
        if neighbours is None or asker is None or max(offered, default=0) < asked.round:
            return _replied(Reply())
        number = asked.round if asked.round in offered else max(offered)
        statement, model = offered[number]
        if number != asked.round:
            return _replied(Reply(round=number, statement=statement))
        sealed = seal(model.content, neighbours[asker].key, _purpose(number, own))
        return _replied(Reply(round=number, statement=statement), sealed)


def _replied(reply: Reply, sealed: bytes = b"") -> Response:
    return Response(reply.to_bytes() + b"\n" + sealed, mimetype="application/octet-stream")


def _purpose(number: int, author: str) -> str:
    return f"fedsense/1 peer round={number} author={author}"
