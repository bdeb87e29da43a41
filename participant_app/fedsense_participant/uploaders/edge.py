"""Uploads to the nearest edge, and moves to another when that one fails."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from time import monotonic

from fedsense.api import SUBMISSION_HEADER, RoundStatusQuery
from fedsense.errors import FedsenseError, TooLateError, UnreachableError
from fedsense.topologies.edges.messages import Delivery, EdgeInfo, EdgeList
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.model import Model, largest_model_bytes
from fedsense_client import Membership, Platform
from fedsense_participant.uploaders.plain import Answer, PlainUploader

# After a move, it looks again for the nearest edge this much later.
_AWAY_SECONDS = 300


class EdgeUploader(PlainUploader):
    other_readers = "Those include its edges: the nearest takes your updates, and keeps them."

    _edge: tuple[str, Platform] | None = None
    # The edge that last failed. It is tried again only if no other answers.
    _failed: str | None = None
    _failed_at = 0.0

    def register(self, membership: Membership) -> None:
        self.retry(partial(self._attached, membership))

    def begin_round(self, membership: Membership, number: int, model: str) -> Model:
        sizes = self.offer.spec.sizes

        def download(edge: Platform) -> Model:
            return Model.from_bytes(edge.get(model, largest_model_bytes(sizes)), sizes)

        try:
            return self._by_edge(membership, download)
        except UnreachableError:
            # The next edge must know whom to wait for, even while this one is still training.
            self.register(membership)
            return super().begin_round(membership, number, model)

    def send(self, membership: Membership, submission: Submission, sealed: bytes) -> Receipt:
        headers, number = {SUBMISSION_HEADER: submission.to_bytes().decode()}, submission.round

        def upload(edge: Platform) -> Receipt:
            given = edge.http.call(Delivery, "POST", "/updates", data=sealed, headers=headers)
            while given.receipt is None:
                self.retry(partial(self._expect_open, membership, number))
                path = f"/rounds/{number}/receipts/{submission.author}"
                given = edge.http.call(Delivery, "GET", path)
            if not self.offer.is_receipt_for(given.receipt, number, submission.author):
                raise FedsenseError("its receipt is not valid")
            return given.receipt

        def attempt() -> Receipt:
            try:
                return self._by_edge(membership, upload)
            except UnreachableError:
                # The edge may have failed only after its partial aggregate arrived.
                if receipt := membership.receipt(number):
                    return receipt
                self._expect_open(membership, number)
                raise

        return self.retry(attempt)

    def finish_round(self, membership: Membership, number: int) -> None:
        if self._failed and monotonic() >= self._failed_at + _AWAY_SECONDS:
            self._edge = self._failed = None
            with suppress(FedsenseError):
                self._attached(membership)

    def _expect_open(self, membership: Membership, number: int) -> None:
        """Asks the platform, since an edge could lie. Asking also keeps this participant online."""
        status = membership.round_status(RoundStatusQuery(wait=0))
        if status.opened != number or not status.asked:
            raise TooLateError(f"round {number} closed before an edge got the update in")

    def _by_edge(self, membership: Membership, request: Callable[[Platform], Answer]) -> Answer:
        address, edge = self._attached(membership)
        before = edge.http.bytes_sent
        try:
            return request(edge)
        except FedsenseError as error:
            self._edge, self._failed, self._failed_at = None, address, monotonic()
            raise UnreachableError(f"its edge failed, so it is moving: {error}") from None
        finally:
            # Bytes sent to an edge count towards the total that the owner is shown.
            self.platform.http.bytes_sent += edge.http.bytes_sent - before

    def _attached(self, membership: Membership) -> tuple[str, Platform]:
        if self._edge is None:
            edges = membership.call(EdgeList, "GET", "/edges").edges
            sound = [each for each in edges if each.address != self._failed]
            tiers = ([each for each in sound if each.address == self.preferred], sound, edges)
            nearest = next(filter(None, map(self._first_to_answer, tiers)), None)
            if nearest is None:
                raise UnreachableError(f"no edge of task {self.offer.task} is within reach")
            membership.send("PUT", "/attachment", json={"edge": nearest[0]})
            self._edge = nearest
        return self._edge

    def _first_to_answer(self, edges: Sequence[EdgeInfo]) -> tuple[str, Platform] | None:
        answers = SimpleQueue[tuple[str, Platform] | None]()

        def probe(edge: EdgeInfo) -> None:
            found = None
            # The wait below needs one answer for each edge, whatever goes wrong.
            with suppress(Exception):
                server = Platform(edge.url)
                # Plain HTTP is only for this machine, which a remote platform may not point at.
                is_plain = self.platform.link.platform.startswith("http://")
                if is_plain or edge.url.startswith("https://"):
                    server.http.call(EdgeInfo, "GET", "/edge")
                    found = edge.address, server
            answers.put(found)

        for edge in edges:
            threading.Thread(target=probe, args=(edge,), daemon=True).start()
        return next(filter(None, (answers.get() for _ in edges)), None)
