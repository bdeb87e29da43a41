"""An edge at work on one task: it follows the rounds, takes updates in, and sends parcels up.

Only the originals need outlast a restart. The platform knows which updates have receipts, and
whoever has none sends again.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from fedsense.api import LONGEST_POLL_SECONDS
from fedsense.errors import BadInputError, FedsenseError, TooLateError, UnreachableError
from fedsense.rules.participation import Timing
from fedsense.topologies.edges.messages import EdgeStatus, Start
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.model import Model
from fedsense.wire.signatures import submission_is_signed
from fedsense_node.edge.originals import Originals
from fedsense_node.edge.partial_aggregates import PartialAggregator
from fedsense_node.edge.uplink import Uplink
from fedsense_participant.offer import Offer

log = logging.getLogger(__name__)

# With this share of the deadline left, it stops waiting for those who have not sent.
_LAST_CALL = 0.25
_RETRY_SECONDS = 0.5


@dataclass(eq=False)
class _Round:
    start: Start
    model: Model
    docket: EdgeStatus
    closes_at: float
    opened_at: float
    # In order of arrival.
    held: dict[str, Submission] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)

    @property
    def unsent(self) -> list[str]:
        waiting = self.held.keys() - self.receipts.keys() & set(self.docket.seated)
        return [who for who in self.held if who in waiting][: max(self.docket.room, 0)]


class EdgeService:
    def __init__(self, offer: Offer, key: SealingKey, uplink: Uplink, originals: Originals) -> None:
        self.offer, self.uplink, self.originals = offer, uplink, originals
        self._packer = PartialAggregator(offer, key, uplink, originals)
        self._round: _Round | None = None
        self._changed, self._learning = threading.Condition(), threading.RLock()
        self._asked_at = 0.0
        # After an outage, the platform may have been restored from a backup.
        self._may_be_restored = False
        # Set once the task is over, or the platform will have no more of this edge.
        self.ended = threading.Event()
        self.failure: FedsenseError | None = None

    def start(self) -> None:
        for step in (self._follow, self._relay):
            threading.Thread(target=self._repeat, args=(step,), daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self.ended.set()
            self._changed.notify_all()

    def content(self, cid: str) -> bytes:
        """What it keeps, or the open round's model."""
        if cid not in self.originals and not self.ended.is_set():
            if not (self._round and self._round.start.model == cid):
                self._catch_up(lambda now: now.start.model == cid)
            if (now := self._round) and now.start.model == cid:
                return now.model.content
        return self.originals.read(cid)

    def receive(self, submission: Submission, sealed: bytes, upload_seconds: float) -> None:
        """Sending again, even another update, changes nothing."""
        who = submission.author
        if not submission_is_signed(self.offer.domain, submission):
            raise BadInputError("the submission's signature is not its author's")
        if (submission.task, submission.update) != (self.offer.task, cid_of(sealed)):
            raise BadInputError("the upload is not the update that was signed for this task")
        now = self._playing(submission.round)
        if who in now.held:
            return
        if who not in now.docket.awaited:
            # It has moved here, and others may be about to.
            self._catch_up(lambda now: who in now.docket.awaited)
        if who not in now.docket.seated or submission.base_root != now.start.model_root:
            raise TooLateError(f"round {submission.round} takes no such update from {who}")
        self.originals.keep(sealed)
        trained = max(monotonic() - now.opened_at - upload_seconds, 0)
        timing = Timing(train_ms=round(trained * 1000), upload_ms=round(upload_seconds * 1000))
        with self._changed:
            now.held.setdefault(who, submission)
            now.timings.setdefault(who, timing)
            if self._is_due(now) or len(now.unsent) == 1:
                self._changed.notify_all()

    def receipt(self, number: int, who: str) -> Receipt | None:
        """Waits a while for it."""
        now = self._playing(number)

        def is_lost() -> bool:
            return self.ended.is_set() or self._round is not now or who not in now.unsent

        with self._changed:
            self._changed.wait_for(is_lost, LONGEST_POLL_SECONDS)
            if who not in now.receipts and is_lost():
                raise TooLateError(f"this edge has no receipt of round {number} for {who}")
            return now.receipts.get(who)

    def _playing(self, number: int) -> _Round:
        if self.failure:
            raise UnreachableError(f"this edge has stopped: {self.failure}")
        with suppress(UnreachableError):
            self._forget_if_undone()
        if not (self._round and self._round.start.round >= number):
            self._catch_up(lambda now: now.start.round >= number)
        if (now := self._round) is None or now.start.round != number:
            raise TooLateError(f"round {number} is not open")
        return now

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.ended.is_set():
            try:
                step()
            except UnreachableError as error:
                log.warning("%s", error)
                self._may_be_restored = True
                self.ended.wait(_RETRY_SECONDS)
            except Exception as error:
                # Its participants then move, as they would not from an edge that only hung.
                is_ours = isinstance(error, FedsenseError)
                log.error("task %d: %s", self.offer.task, error, exc_info=not is_ours)
                self.failure = (
                    error if isinstance(error, FedsenseError) else FedsenseError(repr(error))
                )
                self.stop()

    def _follow(self) -> None:
        self._forget_if_undone()
        known = now.start.round if (now := self._round) else 0
        docket = self.uplink.docket(after=known)
        if docket.status.is_over:
            self.stop()
        elif docket.opened < known:
            self._may_be_restored = True
        elif not (self._round and self._round.start.round >= docket.opened):
            self._learn(docket)
            if self._round is None or self._round.start.round < docket.opened:
                # The round closed before this edge saw it open.
                self.uplink.docket(after=docket.opened)

    def _forget_if_undone(self) -> None:
        """Drops the round that it holds, if the platform has lost that round or a receipt of it."""
        if not self._may_be_restored:
            return
        with self._learning:
            if self._may_be_restored and (now := self._round) and self._is_undone(now):
                with self._changed:
                    self._round = None
                    self._changed.notify_all()
            self._may_be_restored = False

    def _is_undone(self, now: _Round) -> bool:
        given, docket = set(now.receipts.values()), self.uplink.docket()
        if docket.opened != now.start.round or not docket.seated:
            return docket.opened < now.start.round
        return not given <= set(docket.receipts) or self.uplink.start() != now.start

    def _relay(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self.ended.is_set() or (self._round and self._round.unsent)
            )
            if self.ended.is_set() or (now := self._round) is None:
                return
            # Only the platform hears when someone passes or moves away.
            patience = max((monotonic() - now.opened_at) / 10, 1.0)
            patience = min(patience, self._last_call(now) - monotonic())
            is_due = self._changed.wait_for(lambda: self._is_due(now), max(patience, 0))
            unsent, held = now.unsent, dict(now.held)
        if is_due and unsent:
            self._send(now, [held[who] for who in unsent])
        else:
            self._catch_up()

    def _send(self, now: _Round, unsent: list[Submission]) -> None:
        submissions = [
            *(it.submission for it in now.receipts.values()),
            *unsent,
        ]
        try:
            given = self.uplink.send(
                *self._packer.pack(now.start, now.model, submissions, now.timings)
            )
        except (TooLateError, UnreachableError):
            # Someone went by another edge, the round closed, or only the answer was lost.
            self.ended.wait(_RETRY_SECONDS / 10)
            self._catch_up()
            return
        with self._changed:
            now.receipts |= {each.submission.author: each for each in given}
            self._changed.notify_all()

    def _is_due(self, now: _Round) -> bool:
        is_full = len(now.unsent) >= now.docket.room
        return (
            is_full
            or now.held.keys() >= set(now.docket.awaited)
            or monotonic() >= self._last_call(now)
        )

    def _last_call(self, now: _Round) -> float:
        return now.closes_at - _LAST_CALL * self.offer.spec.settings.deadline

    def _catch_up(self, is_enough: Callable[[_Round], bool] = lambda now: False) -> None:
        """Of many who need news at once, one asks."""
        needed_at = monotonic()
        with self._learning:
            if self._asked_at < needed_at and not (self._round and is_enough(self._round)):
                asked_at = monotonic()
                self._learn(self.uplink.docket())
                self._asked_at = asked_at

    def _learn(self, docket: EdgeStatus) -> None:
        closes_at = monotonic() + docket.seconds_left
        with self._learning:
            now = self._round
            if docket.seated and not (now and now.start.round >= docket.opened):
                start = self.uplink.start()
                model = self.uplink.platform.model(start.model, self.offer.spec)
                opened_at = min(closes_at - self.offer.spec.settings.deadline, monotonic())
                if start.round == docket.opened:
                    now = _Round(start, model, docket, closes_at, opened_at)
            if now is None or now.start.round > docket.opened:
                return
            with self._changed:
                is_same = now.start.round == docket.opened
                now.docket = docket if is_same else docket.model_copy(update={"seated": ()})
                now.closes_at = closes_at
                for receipt in docket.receipts if is_same else ():
                    now.receipts[receipt.submission.author] = receipt
                    now.held[receipt.submission.author] = receipt.submission
                self._round = now
                self._changed.notify_all()
