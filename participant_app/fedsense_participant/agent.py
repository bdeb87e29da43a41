"""The loop that takes part in one task: wait for a turn, train, submit, keep the receipt."""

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
    TooLateError,
    UnreachableError,
)
from fedsense.task.declarations import NO_WISHES, Bid, declare
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Signer, receipt_signer
from fedsense_client import Membership, Platform
from fedsense_participant.offer import Offer
from fedsense_participant.receipts import ReceiptBook
from fedsense_participant.uploaders import uploader_for

if TYPE_CHECKING:
    from fedsense.learner import Contributor

Answer = TypeVar("Answer")

_SHORTEST_IDLE_POLL_SECONDS = 1.0


class Step(StrEnum):
    JOINED = "joined"
    TRAINING = "training"
    SUBMITTED = "submitted"
    MISSED = "missed"
    SETTLED = "settled"
    # It holds a receipt that its disk will not take, and tries again until it does.
    UNSAVED = "unsaved"
    OFFLINE = "offline"
    ONLINE = "online"


class Event(NamedTuple):
    step: Step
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
        wishes: Bid = NO_WISHES,
        edge: str | None = None,
    ) -> None:
        self._wishes = wishes
        self._platform, self._offer, self._signer = platform, offer, signer
        self._contributor, self._receipts, self._tell = contributor, receipts, on_event
        self._stopping = threading.Event()
        self._membership: Membership | None = None
        self._offline = self._is_last_round = False
        # Since its last turn. The platform may have been restored from a backup meanwhile.
        self._saw_outage = False
        self._uploader = uploader_for(offer)(platform, offer, signer, self._persist)
        self._uploader.preferred = edge

    def run(self, invitation: str | None = None) -> TaskStatus | None:
        """Until the task is over, or else None once `stop` is called. Outages are sat out."""
        offer, signer = self._offer, self._signer
        declaration = declare(
            offer.methods, self._wishes, signer, offer.domain, offer.task, offer.spec.task_key
        )
        join = partial(self._platform.join, offer.task, signer, invitation, declaration)
        try:
            try:
                membership = self._persist(join)
            except ForbiddenError as refusal:
                membership = self._join_after_restore(join, refusal)
            while True:
                self._membership = membership
                self._uploader.prepare(membership)
                self._tell(Event(Step.JOINED))
                try:
                    return self._take_turns(membership)
                except ForbiddenError as refusal:
                    membership = self._join_after_restore(join, refusal)
        except StoppedError:
            return None

    def _join_after_restore(
        self, join: Callable[..., Membership], refusal: ForbiddenError
    ) -> Membership:
        """A restored platform may not know this session, this key, or even its invitation."""
        try:
            return self._persist(partial(join, receipt=self._receipts.latest(), resumes=True))
        except BadInputError:
            raise refusal from None

    def stop(self) -> None:
        """Safe from any thread. Tells the platform, so that no round waits for this agent."""
        self._stopping.set()
        if self._membership is not None:
            with suppress(FedsenseError):
                self._membership.leave()

    def stop_after_round(self) -> None:
        """A masked group still needs it after its update is in."""
        self._is_last_round = True

    def _take_turns(self, membership: Membership) -> TaskStatus:
        known, recalled = RoundStatusQuery(), None
        while True:
            asked_at = monotonic()
            turn = self._persist(partial(self._turn, membership, known))
            if self._stopping.is_set():
                raise StoppedError
            if turn.settled > known.settled:
                self._tell(Event(Step.SETTLED, turn.settled))
            if turn.status.is_over:
                return turn.status
            after_outage, self._saw_outage = self._saw_outage, False
            if turn.recall and (after_outage or recalled != turn.settled):
                held = self._receipts.of_round(turn.settled + 1)
                sealed = self._receipts.last_upload() if held else b""
                self._persist(partial(membership.answer_recall, held, sealed))
            recalled = turn.settled if turn.recall else None
            is_new = turn.opened != known.opened or after_outage
            if not is_new and turn.settled <= known.settled:
                # A platform that answers at once, with no news, must not keep a core busy.
                self._stopping.wait(asked_at + _SHORTEST_IDLE_POLL_SECONDS - monotonic())
            elif turn.asked and is_new and not self._has_delivered(membership, turn.opened):
                self._take_turn(membership, turn)
                if self._is_last_round:
                    self.stop()
            news = {"opened": turn.opened, "settled": turn.settled}
            known = RoundStatusQuery.parse(news, "the platform's answer")

    def _has_delivered(self, membership: Membership, number: int) -> bool:
        """A restored platform may have forgotten the receipt, and then the round is done again."""
        has_receipt = self._receipts.has(number)
        return has_receipt and self._persist(partial(membership.receipt, number)) is not None

    def _turn(self, membership: Membership, known: RoundStatusQuery) -> RoundStatus:
        """After an outage it does not wait for news, so that the owner sees the outage end."""
        query = known.model_copy(update={"wait": 0}) if self._offline else known
        return self._uploader.round_status(membership, query)

    def _take_turn(self, membership: Membership, turn: RoundStatus) -> None:
        try:
            self._contribute(membership, turn)
        # The platform may have lost the model, or the task's shared examples.
        except (NoUpdateError, NotFoundError) as error:
            self._persist(membership.pass_round)
            self._tell(Event(Step.MISSED, turn.opened, str(error)))
        except TooLateError as error:
            self._tell(Event(Step.MISSED, turn.opened, str(error)))

    def _contribute(self, membership: Membership, turn: RoundStatus) -> None:
        uploader, number = self._uploader, turn.opened
        self._wishes.insist_on(turn.assured)
        self._tell(Event(Step.TRAINING, number, seconds_left=turn.seconds_left))
        base = uploader.begin(membership, number, turn.model)
        update = self._contributor.update(base, number)
        receipt = uploader.deliver(membership, number, base, update, self._contributor.rows)
        self._keep(receipt, number)
        uploader.finish(membership, number)

    def _keep(self, receipt: Receipt, number: int) -> None:
        self._check(receipt, number)
        while True:
            try:
                self._receipts.add(receipt)
                break
            except OSError as error:
                self._tell(
                    Event(Step.UNSAVED, number, f"a receipt cannot be saved: {error.strerror}")
                )
                if self._stopping.wait(LONGEST_RETRY_SECONDS):
                    raise StoppedError from None
        self._receipts.keep_upload(self._uploader.last_upload)
        self._tell(Event(Step.SUBMITTED, number))

    def _check(self, receipt: Receipt, number: int) -> None:
        """It may be for an update that this key sent before a restart."""
        offer, given = self._offer, receipt.submission
        mine = (given.task, given.round, given.author) == (offer.task, number, self._signer.address)
        if not mine or receipt_signer(offer.domain, receipt) != offer.coordinator:
            raise BadInputError(f"the platform's receipt for round {number} is not valid")

    def _persist(self, request: Callable[[], Answer]) -> Answer:
        pause = 0.1
        while not self._stopping.is_set():
            try:
                answer = request()
            except UnreachableError as error:
                self._offline = self._saw_outage = True
                self._tell(Event(Step.OFFLINE, detail=str(error)))
                self._stopping.wait(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
            except BadInputError:
                # Leaving ends the session under any request that is still on its way.
                if not self._stopping.is_set():
                    raise
            else:
                if self._offline:
                    self._offline = False
                    self._tell(Event(Step.ONLINE))
                return answer
        raise StoppedError
