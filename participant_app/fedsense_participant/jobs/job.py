"""One enrolment at work: its data, its agent and its progress, on a thread of their own."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic, process_time
from typing import TYPE_CHECKING, Any, ClassVar

from fedsense.api import TaskStatus
from fedsense.errors import (
    BadInputError,
    FedsenseError,
    NoUpdateError,
    TooLateError,
    UnreachableError,
)
from fedsense.limits import LIMITS
from fedsense.topologies import model_file_bytes
from fedsense.training.trainers.fedfs import time_to_train
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer
from fedsense.wire.update import Update
from fedsense_participant.agent import Agent, Event, Step
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.feeds import live, stamp
from fedsense_participant.jobs.resource_limits import Pace, ResourceLimiter
from fedsense_participant.privacy.budget import Budget, Meter, OverBudgetError, account_of
from fedsense_participant.privacy.cost import Spending
from fedsense_participant.privacy.recount import recount_before
from fedsense_participant.rewards.bid import read_bid
from fedsense_participant.storage.disk import has_room, is_full, no_room
from fedsense_participant.storage.progress import Progress, State
from fedsense_participant.training.local_state import equip, keep, resumed
from fedsense_participant.training.readings import Readings, read_readings

if TYPE_CHECKING:
    from fedsense_participant.training.learner import MonitoredLearner

_LOOK_SECONDS = 3.0
# While it sits out, an agent waits this many times as long as its last look at the data took.
_REST = 200
_STOP_SECONDS = 10.0
_LOOKS_PER_QUESTION = 100

_log = logging.getLogger(__name__)


class Job:
    """It is also its agent's contributor, so that each round trains on the latest rows."""

    # It runs the tasks whose topology names this command.
    command: ClassVar[str] = "join"

    def __init__(
        self,
        folder: TaskFolder,
        signer: Signer,
        budget: Budget,
        on_change: Callable[[Progress], None],
    ) -> None:
        self.folder, self.enrolment = folder, folder.enrolment()
        self._signer, self._on_change = signer, on_change
        self._platform = folder.platform()
        settings = folder.offer.spec.settings

        def recount() -> dict[str, Spending]:
            # Asking the platform would end an agent's session, and by then the meter knows itself.
            return recount_before(budget, folder, None if self._agent else signer)

        self._meter = Meter(budget, account_of(folder), settings, self.enrolment.options, recount)
        last = folder.recorded_progress()
        self._sent_before = last.bytes_sent
        self._progress = Progress(
            revision=self.enrolment.revision, pid=os.getpid(), settled=last.settled
        )
        self._online: dict[str, Any] = {}
        self._stopping = threading.Event()
        # Held while reading or training. A process that ends in the middle of either may abort.
        self._busy = threading.Lock()
        self._agent: Agent | None = None
        self._learner: MonitoredLearner | None = None
        self._readings: Readings | None = None
        self._stamp: object = None
        self._deadline = self._wrap_up_at = self._trained_at = self._upload_seconds = 0.0
        self._limiter, self._pace = ResourceLimiter(folder.home), Pace(None)
        self._ended: TaskStatus | None = None
        self.ended_at: float | None = None

    @property
    def progress(self) -> Progress:
        sent = self._sent_before + self._platform.http.bytes_sent
        return self._progress.model_copy(update={"bytes_sent": sent})

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"task {self.folder.name}", daemon=True).start()

    def stop(self) -> None:
        """The thread may linger in a request that waits for news, but does nothing more."""
        self._stopping.set()
        if self._agent is not None and self.ended_at is None:
            leaving = threading.Thread(target=self._agent.stop, daemon=True)
            leaving.start()
            leaving.join(_STOP_SECONDS)
        if self._busy.acquire(timeout=_STOP_SECONDS):
            self._busy.release()

    @property
    def rows(self) -> int:
        return self._learner.rows if self._learner else 0

    def update(self, base: Model, round_number: int) -> Update:
        try:
            readings = self._read()
        except BadInputError as error:
            raise NoUpdateError(str(error)) from None
        if readings.examples is None:
            raise NoUpdateError(readings.problems[0].message)
        with self._busy:
            train = partial(self._train, base, round_number)
            try:
                update = self._meter.paid(base, round_number, self.rows, train)
            except UnreachableError as error:
                raise NoUpdateError(f"your spent privacy cannot be recounted: {error}") from None
            self._trained_at = monotonic()
            return update

    def _train(self, base: Model, round_number: int) -> Update:
        assert self._learner is not None
        equip(self._learner, self.folder, self._platform)
        update = self._learner.update(base, round_number)
        keep(self.folder, self._learner)
        return update

    def _run(self) -> None:
        failure = None
        try:
            while not self._stopping.is_set() and not self._has_ended():
                pass
        except FedsenseError as error:
            failure = error
        except OSError as error:
            failure = FedsenseError(str(error))
        except Exception as error:
            _log.exception("task %s failed", self.folder.name)
            failure = FedsenseError(f"a fault in fedsense: {error!r}")
        if failure and not self._stopping.is_set():
            if self._agent:
                self._agent.stop()
            self._tell(State.FAILED, str(failure), exit_status=failure.exit_status)
        self.ended_at = monotonic()

    def _has_ended(self) -> bool:
        """One agent's time. At one of the owner's limits or a full disk, another follows it."""
        try:
            self._recount()
            self._ended = self._ended or self._sit_out() or self._rest() or self._take_part()
            if self._ended:
                self.folder.change(ended=self._ended)
        except OSError as error:
            if not is_full(error):
                raise
            self._wait_for_room()
            return False
        return self._ended is not None

    def _recount(self) -> None:
        """Before the learner is made, whose noise follows from the count that was published."""
        while not self._stopping.is_set():
            try:
                self._meter.make_current()
                return
            except UnreachableError as error:
                self._hear(Event(Step.OFFLINE, detail=str(error)))
                self._stopping.wait(_LOOK_SECONDS)

    def _wait_for_room(self) -> None:
        """The agent leaves meanwhile, so that no round waits for it."""
        if self._agent:
            self._agent.stop()
        self._tell(State.RESTING, no_room(self.folder.home))
        size = model_file_bytes(self.folder.offer.spec)
        while not self._stopping.wait(_LOOK_SECONDS) and not has_room(self.folder.path, 2 * size):
            pass

    def _sit_out(self) -> TaskStatus | None:
        """Until there are enough readings. The platform does not count it as online meanwhile."""
        look_at = 0.0
        while not self._stopping.is_set():
            if monotonic() >= look_at:
                before = process_time()
                if self._read().examples is not None:
                    break
                look_at = monotonic() + _REST * min(process_time() - before, 3)
                if self._progress.state != State.SITTING_OUT:
                    look_at = 0.0  # the first look also paid for imports
                    self._tell(State.SITTING_OUT)
            if status := self._ending():
                return status
            self._stopping.wait(_LOOK_SECONDS)
        return None

    def _rest(self) -> TaskStatus | None:
        """Until the owner's limits allow a round. The platform is asked seldom, to spare data."""
        for look in count():
            reason = self._limiter.reason_to_rest(self._round_bytes)
            if reason is None or self._stopping.is_set():
                break
            if (self._progress.state, self._progress.detail) != (State.RESTING, reason):
                self._tell(State.RESTING, reason)
            if look % _LOOKS_PER_QUESTION == 1 and (status := self._ending()):
                return status
            self._stopping.wait(_LOOK_SECONDS)
        return None

    def _ending(self) -> TaskStatus | None:
        with suppress(UnreachableError):
            if (status := self._platform.task(self.enrolment.task).status).is_over:
                return status
        return None

    @property
    def _round_bytes(self) -> int:
        offer = self.folder.offer
        return model_file_bytes(offer.spec) + offer.methods.upload_bytes

    def _new_agent(self, make: Callable[..., Agent] = Agent) -> Agent:
        offer, receipts, wishes = self.folder.offer, self.folder.receipts, read_bid(self.folder)
        return make(self._platform, offer, self._signer, self, receipts, self._hear, wishes)

    def _take_part(self) -> TaskStatus | None:
        offer, self._agent = self.folder.offer, self._new_agent()
        if self._stopping.is_set():
            return None
        try:
            self._meter.admit(self.rows)
            return self._agent.run(self.enrolment.invitation)
        except (OverBudgetError, TooLateError):
            if (status := self._platform.task(offer.task).status).is_over:
                return status
            raise

    def _read(self) -> Readings:
        spec, path = self.folder.offer.spec, self.enrolment.data
        with self._busy:
            now = stamp(path)
            if self._readings is not None and now == self._stamp:
                return self._readings
            options = self.enrolment.options
            # It has changed under us, and a logger's buffer may end in the middle of a number.
            readings = read_readings(spec, path, live(options) if self._readings else options)
            if self._learner is None:
                readings = resumed(self.folder, readings)
            if readings.examples is not None and self._learner:
                self._learner.take_up(readings.examples)
            elif readings.examples is not None:
                # Here, so that torch is loaded only by a process that trains.
                from fedsense_participant.training.learner import MonitoredLearner

                address = self._signer.address
                self._learner = MonitoredLearner(
                    spec, readings.examples, address, self._on_step, self._meter.counted
                )
                self._learner.has_time = lambda done: monotonic() < self._wrap_up_at
            self._readings, self._stamp = readings, now
        problems = tuple(problem.message for problem in readings.problems)
        self._set(windows=readings.windows, problems=problems)
        return readings

    def _on_step(self, done: float) -> None:
        if owed := self._pace.seconds_owed():
            self._stopping.wait(min(owed, self._deadline - monotonic()))
        if self._stopping.is_set() or monotonic() > self._deadline:
            raise NoUpdateError(f"time ran out with {done:.0%} of the training done")
        if done - self._progress.trained >= 0.02:
            self._set(trained=done)

    def _keep_to_limits(self, step: Step) -> None:
        """It leaves as soon as it can tell, so that no round selects it in vain."""
        restraint, size = self._limiter, self._round_bytes
        if step == Step.TRAINING and restraint.begin_round(size):
            self._pace = Pace(restraint.limits.cpu_percent)
        elif self._agent and (step == Step.TRAINING or restraint.reason_to_rest(size)):
            (self._agent.stop_after_round if step == Step.SUBMITTED else self._agent.stop)()

    def _hear(self, event: Event) -> None:
        if event.step in (Step.TRAINING, Step.SUBMITTED, Step.SETTLED):
            self._keep_to_limits(event.step)
        match event.step:
            case Step.JOINED:
                self._tell(State.WAITING)
            case Step.TRAINING:
                seconds = min(event.seconds_left, LIMITS.training_seconds)
                self._deadline = monotonic() + seconds
                self._wrap_up_at = monotonic() + time_to_train(seconds, self._upload_seconds)
                self._tell(State.TRAINING, round=event.round, trained=0.0)
            case Step.SUBMITTED:
                self._upload_seconds = monotonic() - self._trained_at
                self._tell(State.SUBMITTED, trained=1.0)
            case Step.MISSED:
                self._tell(State.WAITING, f"Missed round {event.round}: {event.detail}")
            case Step.SETTLED:
                missed = self._progress.detail if self._progress.state == State.WAITING else ""
                self._tell(State.WAITING, missed, settled=event.round)
            case Step.OFFLINE if self._progress.state != State.OFFLINE:
                self._online = {"state": self._progress.state, "detail": self._progress.detail}
                self._tell(State.OFFLINE, event.detail)
            case Step.UNSAVED:
                self._tell(State.RESTING, event.detail)
            case Step.ONLINE:
                self._tell(**self._online)

    def _tell(self, state: State, detail: str = "", **changes: object) -> None:
        self._set(state=state, detail=detail, **changes)
        if not self._stopping.is_set():
            self._on_change(self._progress)

    def _set(self, **changes: object) -> None:
        self._progress = self._progress.model_copy(update=changes)
