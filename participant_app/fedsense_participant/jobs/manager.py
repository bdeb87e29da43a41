"""Keeps an agent at work for each of a home's enrolments, as its owner currently wishes."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Self

from filelock import BaseFileLock

from fedsense.errors import FedsenseError
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.feeds.sensors import OpenFeeds
from fedsense_participant.home import Home
from fedsense_participant.jobs.job import Job
from fedsense_participant.jobs.receipt_monitor import ReceiptMonitor
from fedsense_participant.storage.disk import is_full, no_room
from fedsense_participant.storage.locks import take
from fedsense_participant.storage.progress import Progress

_TICK_SECONDS = 1
_CHECK_SECONDS = 2
# A disk that was unplugged or a file that was being written may be back by then.
_RETRY_SECONDS = 60

_log = logging.getLogger(__name__)


class Listener:
    """Hears from the runner's threads. This one ignores what it hears."""

    def changed(self, folder: TaskFolder, progress: Progress) -> None: ...

    def alert(self, folder: TaskFolder, message: str) -> None:
        """The check of a receipt found something wrong."""


@dataclass
class _Held:
    job: Job
    lock: BaseFileLock
    recorded: Progress | None = None


class JobManager:
    """At work inside a `with` block, on all of the home's tasks or `only` on the one named.

    It runs the home's live sensors too. The files in the home are its orders, so it resumes after
    a restart and obeys other processes. What another process is running is left to it, and taken
    over when that one ends.
    """

    def __init__(
        self,
        home: Home,
        *,
        only: str | None = None,
        listener: Listener | None = None,
        job: type[Job] = Job,
    ) -> None:
        self._job = job
        self._home, self._only, self._listener = home, only, listener or Listener()
        self._held: dict[Path, _Held] = {}
        self._feeds = OpenFeeds()
        self._complaints: set[str] = set()
        self._turn = threading.Lock()
        self._closing, self._news = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="runner", daemon=True)

    def __enter__(self) -> Self:
        self.catch_up()
        self._thread.start()
        threading.Thread(target=self._check, name="checker", daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing.set()
        self._news.set()
        self._thread.join()
        with self._turn:
            self._feeds.close()
            for path in list(self._held):
                self._despite_faults(partial(self._release, path))

    def catch_up(self) -> None:
        """Acts on changed enrolments now, rather than within a moment."""
        with self._turn:
            if self._closing.is_set():
                return
            for sensor in self._home.sensors.all():
                self._despite_faults(partial(self._feeds.tend, sensor))
            folders = self._folders()
            for path in self._held.keys() - {each.path for each in folders}:
                self._despite_faults(partial(self._release, path))
            for folder in folders:
                self._despite_faults(partial(self._tend, folder))

    def _folders(self) -> list[TaskFolder]:
        return [each for each in self._home.tasks() if self._only in (None, each.name)]

    def _check(self) -> None:
        checker = ReceiptMonitor(self._listener.alert)
        while not self._closing.wait(_CHECK_SECONDS):
            self._despite_faults(lambda: checker.check_due(self._folders()))

    def _follow(self) -> None:
        while not self._closing.is_set():
            self._news.wait(_TICK_SECONDS)
            self._news.clear()
            self._despite_faults(self.catch_up)

    def _changed(self, folder: TaskFolder, progress: Progress) -> None:
        """Progress is written by the runner's thread, so that no round waits for the disk."""
        self._news.set()
        self._listener.changed(folder, progress)

    def _despite_faults(self, work: Callable[[], None]) -> None:
        """A damaged file or a full disk stops no other task, and is reported once."""
        try:
            work()
        except (FedsenseError, OSError) as error:
            # Each failed write names another temporary file.
            is_disk = isinstance(error, OSError) and is_full(error)
            complaint = no_room(self._home.path) if is_disk else str(error)
            if complaint not in self._complaints:
                self._complaints.add(complaint)
                _log.error("%s", complaint)

    def _tend(self, folder: TaskFolder) -> None:
        enrolment = folder.enrolment()
        if held := self._held.get(folder.path):
            ended_at = held.job.ended_at
            is_due = ended_at is not None and monotonic() > ended_at + _RETRY_SECONDS
            if held.job.enrolment.revision == enrolment.revision and not is_due:
                self._record(held)
                return
            self._release(folder.path)
        if enrolment.is_active and folder.offer.methods.topology.command == self._job.command:
            self._take_up(folder)

    def _take_up(self, folder: TaskFolder) -> None:
        lock = folder.running()
        if not take(lock):
            return
        try:
            job = self._job(
                folder, self._home.signer, self._home.budget, partial(self._changed, folder)
            )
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
