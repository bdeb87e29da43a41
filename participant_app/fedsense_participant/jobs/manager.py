"""Starts and stops a job for each of a home's tasks, to match the enrolments on disk."""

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
from fedsense.topologies import topology_of
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.feeds.sensors import FeedManager
from fedsense_participant.home import Home
from fedsense_participant.jobs.job import Job
from fedsense_participant.jobs.receipt_monitor import ReceiptMonitor
from fedsense_participant.storage.disk import is_full, no_room
from fedsense_participant.storage.locks import take
from fedsense_participant.storage.progress import Progress, State

_TICK_SECONDS = 1
_CHECK_SECONDS = 2
# A disk that was unplugged or a file that was being written may be back by then.
_RETRY_SECONDS = 60

_log = logging.getLogger(__name__)


class Listener:
    """Called from the manager's threads. The base class does nothing."""

    def changed(self, folder: TaskFolder, progress: Progress) -> None: ...

    def alert(self, folder: TaskFolder, message: str) -> None:
        """The check of a receipt found something wrong."""


@dataclass
class _RunningJob:
    job: Job
    lock: BaseFileLock
    recorded: Progress | None = None


class JobManager:
    """Inside a `with` block, runs the home's live sensors and its tasks, or `only` the one named.

    It follows the files in the home, so it resumes after a restart and sees other processes'
    changes. A task that another process runs is left alone, and taken over when that one ends.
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
        self._running: dict[Path, _RunningJob] = {}
        self._feeds = FeedManager()
        self._logged: set[str] = set()
        self._mutex = threading.Lock()
        self._closing, self._news = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="jobs", daemon=True)

    def __enter__(self) -> Self:
        self.refresh()
        self._thread.start()
        threading.Thread(target=self._monitor_receipts, name="receipts", daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._closing.set()
        self._news.set()
        self._thread.join()
        with self._mutex:
            self._feeds.close()
            for path in list(self._running):
                self._guarded(partial(self._stop_job, path))

    def refresh(self) -> None:
        """Acts on changed enrolments now, rather than within a moment."""
        with self._mutex:
            if self._closing.is_set():
                return
            for sensor in self._home.sensors.all():
                self._guarded(partial(self._feeds.refresh, sensor))
            folders = self._folders()
            for path in self._running.keys() - {each.path for each in folders}:
                self._guarded(partial(self._stop_job, path))
            for folder in folders:
                self._guarded(partial(self._refresh_job, folder))

    def _folders(self) -> list[TaskFolder]:
        return [each for each in self._home.tasks() if self._only in (None, each.name)]

    def _monitor_receipts(self) -> None:
        monitor = ReceiptMonitor(self._listener.alert)
        while not self._closing.wait(_CHECK_SECONDS):
            self._guarded(lambda: monitor.check_due(self._folders()))

    def _follow(self) -> None:
        while not self._closing.is_set():
            self._news.wait(_TICK_SECONDS)
            self._news.clear()
            self._guarded(self.refresh)

    def _changed(self, folder: TaskFolder, progress: Progress) -> None:
        """Progress is written by the manager's thread, so that no round waits for the disk."""
        self._news.set()
        self._listener.changed(folder, progress)

    def _guarded(self, work: Callable[[], None]) -> None:
        """A damaged file or a full disk stops no other task, and is reported once."""
        try:
            work()
        except (FedsenseError, OSError) as error:
            # Each failed write names another temporary file.
            is_disk = isinstance(error, OSError) and is_full(error)
            message = no_room(self._home.path) if is_disk else str(error)
            if message not in self._logged:
                self._logged.add(message)
                _log.error("%s", message)

    def _refresh_job(self, folder: TaskFolder) -> None:
        enrolment = folder.enrolment()
        if running := self._running.get(folder.path):
            ended_at = running.job.ended_at
            is_due = ended_at is not None and monotonic() > ended_at + _RETRY_SECONDS
            is_done = is_due or running.job.progress.state == State.REMOVED
            if running.job.enrolment.revision == enrolment.revision and not is_done:
                self._record(running)
                return
            self._stop_job(folder.path)
        if (
            enrolment.is_active
            and topology_of(folder.offer.spec).notices.command == self._job.command
            and not folder.is_removed()
        ):
            self._start_job(folder)

    def _start_job(self, folder: TaskFolder) -> None:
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
        running = self._running[folder.path] = _RunningJob(job, lock)
        job.start()
        self._record(running)

    def _record(self, running: _RunningJob) -> None:
        if (progress := running.job.progress) != running.recorded:
            running.job.folder.record(progress)
            running.recorded = progress

    def _stop_job(self, path: Path) -> None:
        running = self._running.pop(path)
        try:
            running.job.stop()
            self._record(running)
        finally:
            running.lock.release()
