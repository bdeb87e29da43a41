"""What a participant has agreed to for one task, and the folder that keeps it."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from filelock import BaseFileLock
from pydantic import Field

from fedsense.api import TaskStatus
from fedsense.data.advice import DataProblem
from fedsense.files import write_private
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import Spec
from fedsense.task.methods import load_methods
from fedsense.wire.messages import Domain
from fedsense.wire.records import Address, InvalidRecordError, Record
from fedsense_client import Link, Platform
from fedsense_participant.offer import Offer
from fedsense_participant.receipts import ReceiptBook
from fedsense_participant.storage.disk import looks_full, no_room
from fedsense_participant.storage.locks import is_held, lock
from fedsense_participant.storage.problems import Problems
from fedsense_participant.storage.progress import Progress, State
from fedsense_participant.verification import Verification, last_verification, verify


class Intent(StrEnum):
    TAKE_PART = "take-part"
    PAUSE = "pause"
    LEAVE = "leave"


class Enrolment(Record):
    format: Literal[1] = 1
    platform: str
    fingerprint: str | None
    invitation: str | None = Field(repr=False)
    task: int
    domain: Domain
    operator: Address
    coordinator: Address
    # The auditors who had been named when the owner agreed.
    auditors: tuple[Address, ...]

    data: Path
    options: ReadOptions
    # The owner's intent, under its stored name.
    wish: Intent = Intent.TAKE_PART
    ended: TaskStatus | None = None
    # Raised by each of the owner's changes, on which the agent starts afresh.
    revision: int = 0

    @property
    def is_active(self) -> bool:
        return self.wish == Intent.TAKE_PART and self.ended is None

    @property
    def source(self) -> str:
        """Changes whenever other data is read, or the same data in another way."""
        return sha256(bytes(self.data) + self.options.to_bytes()).hexdigest()

    @property
    def link(self) -> Link:
        return Link(self.platform, self.task, self.invitation, self.fingerprint)


def folder_name(domain: Domain, task: int) -> str:
    """Task numbers repeat from one platform to the next."""
    return f"{task}-{sha256(domain.to_bytes()).hexdigest()[:8]}"


class TaskFolder:
    """Commands and the app change the enrolment. The process that holds `running` obeys it."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        # Of the key that takes part.
        self.address = path.parent.parent.name
        self.home = path.parents[2]
        self._enrolment = path / "enrolment.json"
        self._progress = path / "progress.json"
        self._problems = path / "problems.json"

    def exists(self) -> bool:
        return self._enrolment.exists()

    def enrolment(self) -> Enrolment:
        return Enrolment.parse(self._enrolment.read_bytes(), str(self._enrolment))

    def enrol(self, enrolment: Enrolment, spec: Spec) -> None:
        write_private(self.path / "spec.json", spec.to_bytes())
        with self._lock("editing"):
            revision = self.enrolment().revision + 1 if self.exists() else 0
            self._save(enrolment.model_copy(update={"revision": revision}))

    def change(self, **changes: Any) -> None:
        with self._lock("editing"):
            before = self.enrolment()
            self._save(before.model_copy(update=changes | {"revision": before.revision + 1}))

    @cached_property
    def offer(self) -> Offer:
        """As it was agreed to, whatever the platform says later."""
        kept, path = self.enrolment(), self.path / "spec.json"
        spec = Spec.parse(path.read_bytes(), str(path))
        return Offer(
            kept.task, kept.domain, kept.operator, kept.coordinator, spec, load_methods(spec)
        )

    @property
    def receipts(self) -> ReceiptBook:
        return ReceiptBook(self.path, self.offer.domain)

    def platform(self) -> Platform:
        """Bound to the contract that was joined, so that nothing is signed for another."""
        kept = self.enrolment()
        return Platform(kept.link, domain=kept.domain)

    def verify(self) -> Verification:
        """Checks the receipts against the chain, and keeps what was found."""
        if not len(self.receipts):
            return Verification()
        return verify(self.platform(), self.offer, self.receipts, self.path)

    def verification(self) -> Verification:
        return last_verification(self.path)

    def running(self) -> BaseFileLock:
        return self._lock("running")

    def is_running(self) -> bool:
        return is_held(self.running())

    def record(self, progress: Progress) -> None:
        write_private(self._progress, progress.to_bytes())

    def recorded_progress(self) -> Progress:
        if not self._progress.exists():
            return Progress()
        return Progress.parse(self._progress.read_bytes(), str(self._progress))

    def record_problems(self, enrolment: Enrolment, found: Sequence[DataProblem]) -> None:
        problems = Problems(source=enrolment.source, found=tuple(found))
        write_private(self._problems, problems.to_bytes())

    def problems(self) -> tuple[DataProblem, ...]:
        """What the job last found, unless the data or its reading options have changed since."""
        try:
            last = Problems.parse(self._problems.read_bytes())
        except (FileNotFoundError, InvalidRecordError):  # The job finds them again.
            return ()
        return last.found if last.source == self.enrolment().source else ()

    def progress(self) -> Progress:
        """What the job last recorded, unless the enrolment has changed since."""
        kept, last = self.enrolment(), self.recorded_progress()
        is_current = last.revision == kept.revision
        if kept.ended:
            state = State.OVER
        elif is_current and last.state == State.REMOVED:
            return last.model_copy(update={"pid": None})
        elif kept.wish != Intent.TAKE_PART:
            state = State.PAUSED if kept.wish == Intent.PAUSE else State.LEFT
        elif is_current and last.state == State.FAILED:
            return last
        elif not self.is_running():
            state = State.STOPPED
        elif looks_full(self.path):
            # The job cannot record this on a full disk.
            return last.model_copy(update={"state": State.RESTING, "detail": no_room(self.home)})
        elif is_current:
            return last
        else:
            state = State.STARTING
        return last.model_copy(update={"state": state, "detail": "", "pid": None})

    def is_removed(self) -> bool:
        """As far as its agent has heard. After any change to the enrolment, it asks again."""
        return self.exists() and self.progress().state == State.REMOVED

    def _save(self, enrolment: Enrolment) -> None:
        write_private(self._enrolment, enrolment.to_bytes())

    def _lock(self, name: str) -> BaseFileLock:
        return lock(self.path / f"{name}.lock")
