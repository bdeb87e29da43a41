"""Keeps an agent at work for each of a home's enrolments, as its owner currently wishes."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Self

from filelock import BaseFileLock, Timeout

from fedsense.errors import FedsenseError
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.home import Home
from fedsense_participant.job import Job
from fedsense_participant.progress import Progress

Listener = Callable[[TaskFolder, Progress], None]

_TICK_SECONDS = 0.5
# A disk that was unplugged or a file that was being written may be back by then.
_RETRY_SECONDS = 60

_log = logging.getLogger(__name__)


@dataclass
class _Held:
    job: Job
    lock: BaseFileLock
    recorded: Progress | None = None


class Runner:
    """At work inside a `with` block, on all of the home's tasks or `only` on the one named.

    The enrolments on disk are its orders, so it resumes after a restart and obeys other processes.
    A task that another process is running is left to it, and taken over when that one ends.
    """

    def __init__(
        self, home: Home, *, only: str | None = None, on_change: Listener = lambda *_: None
    ) -> None:
        self._home, self._only, self._on_change = home, only, on_change
        self._held: dict[Path, _Held] = {}
        self._complaints: set[str] = set()
        self._turn = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="runner", daemon=True)

    def __enter__(self) -> Self:
        self.catch_up()
        self._thread.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing.set()
        self._thread.join()
        with self._turn:
            for path in list(self._held):
                self._release(path)

    def catch_up(self) -> None:
        """Acts on changed enrolments now, rather than within a moment."""
        with self._turn:
            folders = [each for each in self._home.tasks() if self._only in (None, each.name)]
            for path in self._held.keys() - {each.path for each in folders}:
                self._release(path)
            for folder in folders if not self._closing.is_set() else ():
                self._despite_faults(partial(self._tend, folder))

    def _follow(self) -> None:
        while not self._closing.wait(_TICK_SECONDS):
            self._despite_faults(self.catch_up)

    def _despite_faults(self, work: Callable[[], None]) -> None:
        """A damaged file or a full disk stops no other task, and is reported once."""
        try:
            work()
        except (FedsenseError, OSError) as error:
            if str(error) not in self._complaints:
                self._complaints.add(str(error))
                _log.error("%s", error)

    def _tend(self, folder: TaskFolder) -> None:
        enrolment = folder.enrolment()
        if held := self._held.get(folder.path):
            ended_at = held.job.ended_at
            is_due = ended_at is not None and monotonic() > ended_at + _RETRY_SECONDS
            if held.job.enrolment.revision == enrolment.revision and not is_due:
                self._record(held)
                return
            self._release(folder.path)
        if enrolment.is_active:
            self._take_up(folder)

    def _take_up(self, folder: TaskFolder) -> None:
        lock = folder.running()
        try:
            # Long enough to outlast a command that is only asking whether the task runs.
            lock.acquire(timeout=0.02, poll_interval=0.02)
        except Timeout:
            return
        try:
            job = Job(folder, self._home.signer, partial(self._on_change, folder))
        except BaseException:
            lock.release()
            raise
        held = self._held[folder.path] = _Held(job, lock)
        job.start()
        self._record(held)

    def _record(self, held: _Held) -> None:
        if (progress := held.job.progress) != held.recorded:
            held.job.folder.record(progress)
            held.recorded = progress

    def _release(self, path: Path) -> None:
        held = self._held.pop(path)
        try:
            held.job.stop()
            self._record(held)
        finally:
            held.lock.release()
