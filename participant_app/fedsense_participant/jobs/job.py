"""Runs one task's agent on a thread, gives it the owner's data and reports its progress."""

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
from fedsense.data.advice import DataProblem, as_problem
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import (
    BadInputError,
    FedsenseError,
    NoUpdateError,
    RemovedError,
    TooLateError,
    UnreachableError,
)
from fedsense.limits import LIMITS
from fedsense.topologies import model_file_bytes
from fedsense.training.trainers.fedfs import time_to_train
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer
from fedsense.wire.update import Update
from fedsense_participant.agent import Agent, Event, EventKind
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.feeds import live, stamp
from fedsense_participant.jobs.resource_limits import CpuThrottle, ResourceLimiter
from fedsense_participant.privacy.budget import Budget, BudgetMeter, OverBudgetError, account_of
from fedsense_participant.privacy.cost import Spending
from fedsense_participant.privacy.recount import recount_before
from fedsense_participant.rewards.bid import read_bid
from fedsense_participant.storage.disk import has_room, is_full, no_room
from fedsense_participant.storage.progress import Progress, State
from fedsense_participant.training.local_state import (
    restore_learner,
    save_local_state,
    without_few_new,
)
from fedsense_participant.training.readings import Readings, read_readings

if TYPE_CHECKING:
    from fedsense_participant.training.learner import MonitoredLearner

_POLL_SECONDS = 3.0
# With too little data, a job waits this many times as long as reading it took, and reads again.
_PAUSE_PER_READ_SECOND = 200
_STOP_SECONDS = 10.0
_POLLS_PER_REQUEST = 100

_log = logging.getLogger(__name__)


class Job:
    """The job is its agent's contributor too, so that each round trains on the latest rows."""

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
            # Asking the platform would end a running agent's session, and its meter is up to date.
            return recount_before(budget, folder, None if self._agent else signer)

        self._meter = BudgetMeter(
            budget, account_of(folder), settings, self.enrolment.options, recount
        )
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
        self._limiter, self._throttle = ResourceLimiter(folder.home), CpuThrottle(None)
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
        restore_learner(self._learner, self.folder, self._platform)
        update = self._learner.update(base, round_number)
        save_local_state(self.folder, self._learner)
        return update

    def _run(self) -> None:
        failure = None
        try:
            while not self._stopping.is_set() and not self._run_once():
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
            if isinstance(failure, RemovedError):
                self._report(State.REMOVED)
            else:
                self._report(State.FAILED, str(failure), exit_status=failure.exit_status)
        self.ended_at = monotonic()

    def _run_once(self) -> bool:
        """Runs an agent until it stops, and says whether the task has ended."""
        try:
            self._recount()
            self._ended = (
                self._ended or self._wait_for_data() or self._wait_for_limits() or self._run_agent()
            )
            if self._ended:
                self.folder.change(ended=self._ended)
        except OSError as error:
            if not is_full(error):
                raise
            self._wait_for_room()
            return False
        return self._ended is not None

    def _recount(self) -> None:
        """Comes before the learner is made, since its noise depends on the published row count."""
        while not self._stopping.is_set():
            try:
                self._meter.make_current()
                return
            except UnreachableError as error:
                self._on_event(Event(EventKind.OFFLINE, detail=str(error)))
                self._stopping.wait(_POLL_SECONDS)

    def _wait_for_room(self) -> None:
        """The agent leaves meanwhile, so that no round waits for it."""
        if self._agent:
            self._agent.stop()
        self._report(State.RESTING, no_room(self.folder.home))
        size = model_file_bytes(self.folder.offer.spec)
        while not self._stopping.wait(_POLL_SECONDS) and not has_room(self.folder.path, 2 * size):
            pass

    def _wait_for_data(self) -> TaskStatus | None:
        """Until there are enough readings. The platform does not count it as online meanwhile."""
        read_at = 0.0
        while not self._stopping.is_set():
            if monotonic() >= read_at:
                before = process_time()
                if self._read().examples is not None:
                    break
                read_at = monotonic() + _PAUSE_PER_READ_SECOND * min(process_time() - before, 3)
                if self._progress.state != State.SITTING_OUT:
                    read_at = 0.0  # the first reading's time included imports
                    self._report(State.SITTING_OUT)
            if status := self._final_status():
                return status
            self._stopping.wait(_POLL_SECONDS)
        return None

    def _wait_for_limits(self) -> TaskStatus | None:
        """Until the owner's limits allow a round. The platform is asked seldom, to spare data."""
        for poll in count():
            reason = self._limiter.reason_to_rest(self._round_bytes)
            if reason is None or self._stopping.is_set():
                break
            if (self._progress.state, self._progress.detail) != (State.RESTING, reason):
                self._report(State.RESTING, reason)
            if poll % _POLLS_PER_REQUEST == 1 and (status := self._final_status()):
                return status
            self._stopping.wait(_POLL_SECONDS)
        return None

    def _final_status(self) -> TaskStatus | None:
        with suppress(UnreachableError):
            if (status := self._platform.task(self.enrolment.task).status).is_over:
                return status
        return None

    @property
    def _round_bytes(self) -> int:
        offer = self.folder.offer
        return model_file_bytes(offer.spec) + offer.methods.uploads.upload_bytes

    def _new_agent(self, make: Callable[..., Agent] = Agent) -> Agent:
        offer, receipts, bid = self.folder.offer, self.folder.receipts, read_bid(self.folder)
        return make(self._platform, offer, self._signer, self, receipts, self._on_event, bid)

    def _run_agent(self) -> TaskStatus | None:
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
            # The file is growing, so its last line may end in the middle of a number.
            try:
                readings = read_readings(spec, path, live(options) if self._readings else options)
            except AmbiguousInputError as question:
                self._tell([as_problem(question)])
                raise
            if self._learner is None:
                readings = without_few_new(self.folder, readings)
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
        self._tell(readings.problems)
        self._set(windows=readings.windows)
        return readings

    def _tell(self, problems: list[DataProblem]) -> None:
        if tuple(problems) != self.folder.problems():
            with suppress(OSError):  # A full disk only keeps the remedies from being shown.
                self.folder.record_problems(self.enrolment, problems)
        self._set(problems=tuple(problem.message for problem in problems))

    def _on_step(self, done: float) -> None:
        if owed := self._throttle.seconds_owed():
            self._stopping.wait(min(owed, self._deadline - monotonic()))
        if self._stopping.is_set() or monotonic() > self._deadline:
            raise NoUpdateError(f"time ran out with {done:.0%} of the training done")
        if done - self._progress.trained >= 0.02:
            self._set(trained=done)

    def _enforce_limits(self, kind: EventKind) -> None:
        """The agent leaves as soon as a limit is reached, so that no round selects it in vain."""
        limiter, size = self._limiter, self._round_bytes
        if kind == EventKind.TRAINING and limiter.begin_round(size):
            self._throttle = CpuThrottle(limiter.limits.cpu_percent)
        elif self._agent and (kind == EventKind.TRAINING or limiter.reason_to_rest(size)):
            (self._agent.stop_after_round if kind == EventKind.SUBMITTED else self._agent.stop)()

    def _on_event(self, event: Event) -> None:
        if event.kind in (EventKind.TRAINING, EventKind.SUBMITTED, EventKind.SETTLED):
            self._enforce_limits(event.kind)
        match event.kind:
            case EventKind.JOINED:
                self._report(State.WAITING)
            case EventKind.TRAINING:
                seconds = min(event.seconds_left, LIMITS.training_seconds)
                self._deadline = monotonic() + seconds
                # Any trainer that declares `partial` stops by then, and the others ignore it.
                self._wrap_up_at = monotonic() + time_to_train(seconds, self._upload_seconds)
                self._report(State.TRAINING, round=event.round, trained=0.0)
            case EventKind.SUBMITTED:
                self._upload_seconds = monotonic() - self._trained_at
                self._report(State.SUBMITTED, trained=1.0)
            case EventKind.MISSED:
                self._report(State.WAITING, f"Missed round {event.round}: {event.detail}")
            case EventKind.SETTLED:
                missed = self._progress.detail if self._progress.state == State.WAITING else ""
                self._report(State.WAITING, missed, settled=event.round)
            case EventKind.OFFLINE if self._progress.state != State.OFFLINE:
                self._online = {"state": self._progress.state, "detail": self._progress.detail}
                self._report(State.OFFLINE, event.detail)
            case EventKind.UNSAVED:
                self._report(State.RESTING, event.detail)
            case EventKind.ONLINE:
                self._report(**self._online)

    def _report(self, state: State, detail: str = "", **changes: object) -> None:
        self._set(state=state, detail=detail, **changes)
        if not self._stopping.is_set():
            self._on_change(self._progress)

    def _set(self, **changes: object) -> None:
        self._progress = self._progress.model_copy(update=changes)
