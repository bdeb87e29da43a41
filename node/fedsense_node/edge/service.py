"""An edge's work on one task: it follows the rounds, takes updates and sends partial aggregates.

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
_CUTOFF_SHARE = 0.25
_RETRY_SECONDS = 0.5


@dataclass(eq=False)
class _Round:
    start: Start
    model: Model
    status: EdgeStatus
    closes_at: float
    opened_at: float
    # In order of arrival.
    held: dict[str, Submission] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)

    @property
    def unsent(self) -> list[str]:
        waiting = self.held.keys() - self.receipts.keys() & set(self.status.seated)
        return [who for who in self.held if who in waiting][: max(self.status.room, 0)]


class EdgeService:
    def __init__(self, offer: Offer, key: SealingKey, uplink: Uplink, originals: Originals) -> None:
        self.offer, self.uplink, self.originals = offer, uplink, originals
        self._aggregator = PartialAggregator(offer, key, uplink, originals)
        self._round: _Round | None = None
        self._changed, self._updating = threading.Condition(), threading.RLock()
        self._asked_at = 0.0
        # After an outage, the platform may have been restored from a backup.
        self._may_be_restored = False
        # Set once the task is over, or the platform has dismissed this edge.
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
                self._refresh(lambda current: current.start.model == cid)
            if (current := self._round) and current.start.model == cid:
                return current.model.content
        return self.originals.read(cid)

    def receive(self, submission: Submission, sealed: bytes, upload_seconds: float) -> None:
        """Sending again, even another update, changes nothing."""
        who = submission.author
        if not submission_is_signed(self.offer.domain, submission):
            raise BadInputError("the submission's signature is not its author's")
        if (submission.task, submission.update) != (self.offer.task, cid_of(sealed)):
            raise BadInputError("the upload is not the update that was signed for this task")
        current = self._open_round(submission.round)
        if who in current.held:
            return
        if who not in current.status.awaited:
            # This participant has just moved here from another edge.
            self._refresh(lambda current: who in current.status.awaited)
        if who not in current.status.seated or submission.base_root != current.start.model_root:
            raise TooLateError(f"round {submission.round} takes no such update from {who}")
        self.originals.keep(sealed)
        trained = max(monotonic() - current.opened_at - upload_seconds, 0)
        timing = Timing(train_ms=round(trained * 1000), upload_ms=round(upload_seconds * 1000))
        with self._changed:
            current.held.setdefault(who, submission)
            current.timings.setdefault(who, timing)
            if self._is_due(current) or len(current.unsent) == 1:
                self._changed.notify_all()

    def receipt(self, number: int, who: str) -> Receipt | None:
        """Waits a while for it."""
        current = self._open_round(number)

        def is_lost() -> bool:
            return self.ended.is_set() or self._round is not current or who not in current.unsent

        with self._changed:
            self._changed.wait_for(is_lost, LONGEST_POLL_SECONDS)
            if who not in current.receipts and is_lost():
                raise TooLateError(f"this edge has no receipt of round {number} for {who}")
            return current.receipts.get(who)

    def _open_round(self, number: int) -> _Round:
        if self.failure:
            raise UnreachableError(f"this edge has stopped: {self.failure}")
        with suppress(UnreachableError):
            self._forget_if_undone()
        if not (self._round and self._round.start.round >= number):
            self._refresh(lambda current: current.start.round >= number)
        if (current := self._round) is None or current.start.round != number:
            raise TooLateError(f"round {number} is not open")
        return current

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.ended.is_set():
            try:
                step()
            except UnreachableError as error:
                log.warning("%s", error)
                self._may_be_restored = True
                self.ended.wait(_RETRY_SECONDS)
            except Exception as error:
                # Stopping makes its participants move to another edge, which hanging would not.
                expected = error if isinstance(error, FedsenseError) else None
                log.error("task %d: %s", self.offer.task, error, exc_info=expected is None)
                self.failure = expected or FedsenseError(repr(error))
                self.stop()

    def _follow(self) -> None:
        self._forget_if_undone()
        known = current.start.round if (current := self._round) else 0
        status = self.uplink.status(after=known)
        if status.status.is_over:
            self.stop()
        elif status.opened < known:
            self._may_be_restored = True
        elif not (self._round and self._round.start.round >= status.opened):
            self._apply_status(status)
            if self._round is None or self._round.start.round < status.opened:
                # The round closed before this edge saw it open.
                self.uplink.status(after=status.opened)

    def _forget_if_undone(self) -> None:
        """Drops the round that it holds, if the platform has lost that round or a receipt of it."""
        if not self._may_be_restored:
            return
        with self._updating:
            if self._may_be_restored and (current := self._round) and self._is_undone(current):
                with self._changed:
                    self._round = None
                    self._changed.notify_all()
            self._may_be_restored = False

    def _is_undone(self, current: _Round) -> bool:
        given, status = set(current.receipts.values()), self.uplink.status()
        if status.opened != current.start.round or not status.seated:
            return status.opened < current.start.round
        return not given <= set(status.receipts) or self.uplink.start() != current.start

    def _relay(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self.ended.is_set() or (self._round and self._round.unsent)
            )
            if self.ended.is_set() or (current := self._round) is None:
                return
            # Only the platform hears when someone passes or moves away.
            patience = max((monotonic() - current.opened_at) / 10, 1.0)
            patience = min(patience, self._cutoff(current) - monotonic())
            is_due = self._changed.wait_for(lambda: self._is_due(current), max(patience, 0))
            unsent, held = current.unsent, dict(current.held)
        if is_due and unsent:
            self._send(current, [held[who] for who in unsent])
        else:
            self._refresh()

    def _send(self, current: _Round, unsent: list[Submission]) -> None:
        submissions = [*(it.submission for it in current.receipts.values()), *unsent]
        try:
            given = self.uplink.send(
                *self._aggregator.pack(current.start, current.model, submissions, current.timings)
            )
        except (TooLateError, UnreachableError):
            # Someone went by another edge, the round closed, or only the answer was lost.
            self.ended.wait(_RETRY_SECONDS / 10)
            self._refresh()
            return
        with self._changed:
            current.receipts |= {each.submission.author: each for each in given}
            self._changed.notify_all()

    def _is_due(self, current: _Round) -> bool:
        is_full = len(current.unsent) >= current.status.room
        return (
            is_full
            or current.held.keys() >= set(current.status.awaited)
            or monotonic() >= self._cutoff(current)
        )

    def _cutoff(self, current: _Round) -> float:
        return current.closes_at - _CUTOFF_SHARE * self.offer.spec.settings.deadline

    def _refresh(self, is_enough: Callable[[_Round], bool] = lambda current: False) -> None:
        """If several threads need the platform's status at once, only one asks for it."""
        needed_at = monotonic()
        with self._updating:
            if self._asked_at < needed_at and not (self._round and is_enough(self._round)):
                asked_at = monotonic()
                self._apply_status(self.uplink.status())
                self._asked_at = asked_at

    def _apply_status(self, status: EdgeStatus) -> None:
        closes_at = monotonic() + status.seconds_left
        with self._updating:
            current = self._round
            if status.seated and not (current and current.start.round >= status.opened):
                start = self.uplink.start()
                model = self.uplink.platform.model(start.model, self.offer.spec)
                opened_at = min(closes_at - self.offer.spec.settings.deadline, monotonic())
                if start.round == status.opened:
                    current = _Round(start, model, status, closes_at, opened_at)
            if current is None or current.start.round > status.opened:
                return
            with self._changed:
                is_same = current.start.round == status.opened
                current.status = status if is_same else status.model_copy(update={"seated": ()})
                current.closes_at = closes_at
                for receipt in status.receipts if is_same else ():
                    current.receipts[receipt.submission.author] = receipt
                    current.held[receipt.submission.author] = receipt.submission
                self._round = current
                self._changed.notify_all()
