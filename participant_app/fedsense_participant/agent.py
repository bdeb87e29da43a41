"""The agent, which takes part in one task. `jobs/` keeps one running for each task of a home.

The path of an update:

1. `Agent._follow_rounds` waits until a round asks for an update.
2. `Agent._contribute` downloads the model, and the contributor trains it (`training/`).
3. The uploader encrypts, signs and sends the update (`uploaders/`).
4. The agent checks the coordinator's receipt and saves it (`receipts.py`).
5. Once the round has settled, `verification.py` compares the receipt with the chain.
6. The owner claims the pay (`rewards/earnings.py`) or disputes the round (`rewards/disputes.py`).
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fedsense.api import LONGEST_RETRY_SECONDS, RoundStatus, RoundStatusQuery, TaskStatus
from fedsense.errors import (
    BadInputError,
    FedsenseError,
    ForbiddenError,
    NotFoundError,
    NoUpdateError,
    RemovedError,
    TooLateError,
    UnreachableError,
)
from fedsense.task.declarations import NO_BID, Bid, declare
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Signer
from fedsense_client import Membership, Platform
from fedsense_participant.offer import Offer
from fedsense_participant.receipts import ReceiptBook
from fedsense_participant.uploaders import uploader_for

if TYPE_CHECKING:
    from fedsense.learner import Contributor

Answer = TypeVar("Answer")

_SHORTEST_IDLE_POLL_SECONDS = 1.0


class EventKind(StrEnum):
    JOINED = "joined"
    TRAINING = "training"
    SUBMITTED = "submitted"
    MISSED = "missed"
    SETTLED = "settled"
    # A receipt could not be written to disk. The agent tries until it is.
    UNSAVED = "unsaved"
    OFFLINE = "offline"
    ONLINE = "online"


class Event(NamedTuple):
    kind: EventKind
    round: int = 0
    detail: str = ""
    # Until the deadline of the round that is being trained for.
    seconds_left: float = 0.0


class StoppedError(Exception):
    """Unwinds an agent that was told to stop."""


class Agent:
    def __init__(
        self,
        platform: Platform,
        offer: Offer,
        signer: Signer,
        contributor: "Contributor",
        receipts: ReceiptBook,
        on_event: Callable[[Event], None] = lambda event: None,
        bid: Bid = NO_BID,
        edge: str | None = None,
    ) -> None:
        self._bid = bid
        self._platform, self._offer, self._signer = platform, offer, signer
        self._contributor, self._receipts, self._emit = contributor, receipts, on_event
        self._stopping = threading.Event()
        self._membership: Membership | None = None
        self._offline = self._is_last_round = False
        # Since the last round status. The platform may have been restored from a backup meanwhile.
        self._saw_outage = False
        self._uploader = uploader_for(offer.methods)(platform, offer, signer, self._retry)
        # Only an uploader to edges reads this, with which the lab assigns sites to edges.
        self._uploader.preferred = edge

    def run(self, invitation: str | None = None) -> TaskStatus | None:
        """Returns how the task ended, or None after `stop`. It waits through any outage."""
        offer, signer = self._offer, self._signer
        declaration = declare(
            offer.methods, self._bid, signer, offer.domain, offer.task, offer.spec.task_key
        )
        join = partial(self._platform.join, offer.task, signer, invitation, declaration)
        try:
            try:
                membership = self._retry(join)
            except ForbiddenError as refusal:
                membership = self._join_after_restore(join, refusal)
            while True:
                self._membership = membership
                self._uploader.register(membership)
                self._emit(Event(EventKind.JOINED))
                try:
                    return self._follow_rounds(membership)
                except ForbiddenError as refusal:
                    membership = self._join_after_restore(join, refusal)
        except StoppedError:
            return None

    def _join_after_restore(
        self, join: Callable[..., Membership], refusal: ForbiddenError
    ) -> Membership:
        """A restored platform may not know this session, this key, or even its invitation."""
        try:
            return self._retry(partial(join, receipt=self._receipts.latest(), resumes=True))
        except RemovedError:
            raise
        except BadInputError:
            raise refusal from None

    def stop(self) -> None:
        """Safe from any thread. Tells the platform, so that no round waits for this agent."""
        self._stopping.set()
        if self._membership is not None:
            with suppress(FedsenseError):
                self._membership.leave()

    def stop_after_round(self) -> None:
        """Secure aggregation still needs the agent after its update is sent."""
        self._is_last_round = True

    def _follow_rounds(self, membership: Membership) -> TaskStatus:
        known, recalled = RoundStatusQuery(), None
        while True:
            asked_at = monotonic()
            status = self._retry(partial(self._round_status, membership, known))
            if self._stopping.is_set():
                raise StoppedError
            if status.settled > known.settled:
                self._emit(Event(EventKind.SETTLED, status.settled))
            if status.status.is_over:
                return status.status
            after_outage, self._saw_outage = self._saw_outage, False
            if status.recall and (after_outage or recalled != status.settled):
                self._answer_recall(membership, status.settled + 1)
            recalled = status.settled if status.recall else None
            is_new = status.opened != known.opened or after_outage
            if not is_new and status.settled <= known.settled:
                # A platform that answers at once, with no news, must not keep a core busy.
                self._stopping.wait(asked_at + _SHORTEST_IDLE_POLL_SECONDS - monotonic())
            elif status.asked and is_new and not self._has_uploaded(membership, status.opened):
                self._try_round(membership, status)
                if self._is_last_round:
                    self.stop()
            news = {"opened": status.opened, "settled": status.settled}
            known = RoundStatusQuery.parse(news, "the platform's answer")

    def _answer_recall(self, membership: Membership, number: int) -> None:
        """A platform that was restored from a backup asks for the receipts that it has lost."""
        receipt = self._receipts.of_round(number)
        sealed = self._receipts.last_upload() if receipt else b""
        self._retry(partial(membership.answer_recall, receipt, sealed))

    def _has_uploaded(self, membership: Membership, number: int) -> bool:
        """A restored platform may have forgotten the receipt, and then the round is done again."""
        has_receipt = self._receipts.has(number)
        return has_receipt and self._retry(partial(membership.receipt, number)) is not None

    def _round_status(self, membership: Membership, known: RoundStatusQuery) -> RoundStatus:
        """After an outage it does not wait for news, so that the owner sees the outage end."""
        query = known.model_copy(update={"wait": 0}) if self._offline else known
        return self._uploader.round_status(membership, query)

    def _try_round(self, membership: Membership, status: RoundStatus) -> None:
        try:
            self._contribute(membership, status)
        # The platform may have lost the model, or the task's shared examples.
        except (NoUpdateError, NotFoundError) as error:
            self._retry(membership.pass_round)
            self._emit(Event(EventKind.MISSED, status.opened, str(error)))
        except TooLateError as error:
            self._emit(Event(EventKind.MISSED, status.opened, str(error)))

    def _contribute(self, membership: Membership, status: RoundStatus) -> None:
        uploader, number = self._uploader, status.opened
        self._bid.insist_on(status.assured)
        self._emit(Event(EventKind.TRAINING, number, seconds_left=status.seconds_left))
        base = uploader.begin_round(membership, number, status.model)
        update = self._contributor.update(base, number)
        receipt = uploader.upload(membership, number, base, update, self._contributor.rows)
        self._keep_receipt(receipt, number)
        uploader.finish_round(membership, number)

    def _keep_receipt(self, receipt: Receipt, number: int) -> None:
        if not self._offer.is_receipt_for(receipt, number, self._signer.address):
            raise BadInputError(f"the platform's receipt for round {number} is not valid")
        while True:
            try:
                self._receipts.add(receipt)
                break
            except OSError as error:
                self._emit(
                    Event(EventKind.UNSAVED, number, f"a receipt cannot be saved: {error.strerror}")
                )
                if self._stopping.wait(LONGEST_RETRY_SECONDS):
                    raise StoppedError from None
        self._receipts.keep_upload(self._uploader.last_upload)
        self._emit(Event(EventKind.SUBMITTED, number))

    def _retry(self, request: Callable[[], Answer]) -> Answer:
        """Repeats a request until its server can be reached, or the agent is stopped."""
        pause = 0.1
        while not self._stopping.is_set():
            try:
                answer = request()
            except UnreachableError as error:
                self._offline = self._saw_outage = True
                self._emit(Event(EventKind.OFFLINE, detail=str(error)))
                self._stopping.wait(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
            except BadInputError:
                # Leaving ends the session under any request that is still on its way.
                if not self._stopping.is_set():
                    raise
            else:
                if self._offline:
                    self._offline = False
                    self._emit(Event(EventKind.ONLINE))
                return answer
        raise StoppedError
