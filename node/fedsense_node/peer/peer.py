"""A peer at work. One thread trains with the neighbours, and the agent anchors what that queues."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from fedsense.api import RoundStatus, TaskStatus
from fedsense.data.examples import Examples
from fedsense.errors import NotFoundError, NoUpdateError
from fedsense.topologies.coalitions.anchors import Anchor, Card, Url
from fedsense.topologies.coalitions.gossip import Mixer
from fedsense.topologies.coalitions.grid import Metres, Profile
from fedsense.topologies.coalitions.topology import coalitions_of
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense_client import Membership
from fedsense_node.peer.discovery import read_plan
from fedsense_node.peer.exchange import Exchange
from fedsense_node.peer.store import CoalitionPlan, PeerStore
from fedsense_participant.agent import Agent, Event, EventKind, StoppedError
from fedsense_participant.http_server import serve


class PeerSettings(Record):
    """Where a microgrid is, and where its peer listens."""

    format: Literal[1] = 1
    east: Metres
    north: Metres
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    # How neighbours reach it, if not by that host and port.
    url: Url | None = None


class Peer(Agent):
    def __init__(
        self,
        *arguments: Any,
        folder: Path,
        settings: PeerSettings,
        examples: Examples,
        on_mixed: Callable[[Anchor, Model], None] = lambda anchor, model: None,
        **named: Any,
    ) -> None:
        super().__init__(*arguments, **named)
        spec, patience = self._offer.spec, coalitions_of(self._offer.spec).patience
        self._settings, self._examples, self._on_mixed = settings, examples, on_mixed
        self._store = PeerStore(folder, spec.sizes)
        self._exchange = Exchange(spec, self._signer, self._store.key, patience)
        self._mixer = Mixer(self._offer.methods, examples, self._contributor, self._signer)
        # The last round that is queued or skipped, and the task's last, which a top-up moves.
        self._reached, self._last = 1, spec.settings.rounds
        self._news = threading.Condition()
        self._failure: BaseException | None = None
        self._base: Model | None = None

    def run(self, invitation: str | None = None) -> TaskStatus | None:
        settings, first = self._settings, self._store.queued(1)
        # Neighbours know it by the address that it first gave.
        known = first.card.url if first and first.card and not settings.url else ""
        port = settings.port or urlsplit(known).port or 0
        training = threading.Thread(target=self._train, name="peer", daemon=True)
        with serve(self._exchange.app, settings.host, port) as port:
            if self._store.plan() is None:
                self._queue_card(port)
            training.start()
            try:
                status = super().run(invitation)
            finally:
                self._halt()
        if self._failure is not None:
            raise self._failure
        return status

    def stop(self) -> None:
        self._halt()
        super().stop()

    def _halt(self) -> None:
        self._stopping.set()
        self._exchange.close()
        with self._news:
            self._news.notify_all()

    def _queue_card(self, port: int) -> None:
        settings = self._settings
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        card = {
            "url": settings.url or f"http://{host}:{port}",
            "key": self._store.key.public_key,
            "profile": Profile.of(self._examples, settings.east, settings.north),
        }
        self._store.queue(Anchor(round=1, card=Card.parse(card, "this peer")))

    def _train(self) -> None:
        try:
            with suppress(StoppedError):
                self._take_rounds(self._store.plan() or self._first_plan())
        except Exception as error:
            self._failure = error
            self.stop()

    def _first_plan(self) -> CoalitionPlan:
        platform, offer, plan = self._platform, self._offer, None
        while plan is None:
            plan = self._retry(lambda: read_plan(platform, offer, self._signer.address))
        model = self._retry(lambda: platform.model(offer.spec.initial_model, offer.spec))
        self._store.begin(plan, model)
        return plan

    def _take_rounds(self, plan: CoalitionPlan) -> None:
        """Nothing here calls the platform."""
        store, exchange, settings = self._store, self._exchange, self._offer.spec.settings
        state, anchor = store.kept()
        number = anchor.round if anchor else 1
        if anchor and (last := store.sent(number)):
            store.queue(anchor)
            exchange.offer(number, self._mixer.signed(last, number))
        exchange.meet(plan.neighbours)
        while self._may_go_past(number):
            number, started = number + 1, monotonic()
            self._emit(Event(EventKind.TRAINING, number, seconds_left=settings.deadline / 2))
            trained = store.sent(number) or self._mixer.trained(state.model, number)
            if self._stopping.is_set():
                return
            store.keep_sent(number, trained)
            own = self._mixer.signed(trained, number)
            exchange.offer(number, own)
            heard, ahead = exchange.gather(number)
            if self._stopping.is_set():
                return
            if ahead and not heard:
                # It was away, and goes on where its neighbours are.
                number = max(min(*ahead, self._last) - 1, number)
                continue
            state, anchor = self._mixer.mixed(state, number, own, heard, anchor)
            store.keep(state, anchor)
            self._on_mixed(anchor, state.model)
            self._reach(number)
            self._stopping.wait(started + settings.round_every - monotonic())

    def _reach(self, number: int) -> None:
        with self._news:
            self._reached = number
            self._news.notify_all()

    def _may_go_past(self, number: int) -> bool:
        self._reach(number)
        with self._news:
            self._news.wait_for(lambda: number < self._last or self._stopping.is_set())
        return not self._stopping.is_set()

    def _drop_removed(self) -> None:
        with suppress(NotFoundError):  # A platform of 0.1.0 removes nobody.
            removals = self._retry(lambda: self._platform.removals(self._offer.task))
            self._exchange.removed = {each.address for each in removals if not each.readmitted}

    def _contribute(self, membership: Membership, status: RoundStatus) -> None:
        """Anchors the round that the chain has reached, which may be far behind the peers'."""
        self._bid.insist_on(status.assured)
        task = self._retry(lambda: self._platform.task(self._offer.task))
        self._drop_removed()
        due = task.completed + 1
        with self._news:
            self._last = task.rounds
            self._news.notify_all()
            self._news.wait_for(
                lambda: self._reached >= due or self._stopping.is_set(), status.seconds_left
            )
        if self._stopping.is_set():
            raise StoppedError
        if (anchor := self._store.queued(due)) is None:
            raise NoUpdateError("this peer took no part in it")
        self._base = self._base or self._uploader.begin_round(
            membership, status.opened, status.model
        )
        root, rows = anchor.sent.model if anchor.sent else anchor.digest, self._contributor.rows
        submission = self._uploader.sign(status.opened, self._base, anchor.content, root, rows)
        self._keep_receipt(
            self._uploader.send(membership, submission, anchor.content), status.opened
        )
