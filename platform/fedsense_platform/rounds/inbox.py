"""Taking in updates. A receipt is signed only in the transaction that stores its update."""

from collections.abc import Sequence
from functools import lru_cache, partial
from time import time
from typing import Any, NamedTuple

from sqlalchemy import Integer, String, and_, bindparam, select, update
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError, FedsenseError, ForbiddenError, RemovedError, TooLateError
from fedsense.threads import GroupCommit
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.signatures import sign_receipt, submission_is_signed
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import (
    IS_ASSIGNMENTS_MEMBER,
    Assignment,
    Member,
    Phase,
    Round,
    Task,
)
from fedsense_platform.rounds.phases.open import close
from fedsense_platform.tasks.members import note_responsive

_MOST_BYTES_AT_ONCE = 16 << 20

# Every upload runs these while it locks the task's row, so they are built once and skip the ORM.
_TASK, _NUMBER = bindparam("task", type_=Integer), bindparam("of_round", type_=Integer)
_THE_ROUND = and_(Round.task_id == _TASK, Round.number == _NUMBER)
_ITS_ASSIGNMENTS = and_(Assignment.task_id == _TASK, Assignment.round == _NUMBER)
_LOCK_TASK = (
    select(Task.status, Task.settled, Task.model_root).filter_by(id=_TASK).with_for_update()
)
_ROUND = select(
    Round.phase,
    Round.receipts,
    Round.awaited,
    (Round.opened_at + Round.lost_seconds).label("counted_from"),
).where(_THE_ROUND)
_ASSIGNMENTS = (
    select(Assignment.address, Assignment.passed, Assignment.receipt, Member.removed_at)
    .outerjoin(Member, IS_ASSIGNMENTS_MEMBER)
    .where(_ITS_ASSIGNMENTS, Assignment.address.in_(bindparam("people", expanding=True)))
)
_SET_ASSIGNMENT = update(Assignment).where(
    _ITS_ASSIGNMENTS, Assignment.address == bindparam("who", type_=String)
)
_SET_ROUND = update(Round).where(_THE_ROUND)


class _Upload(NamedTuple):
    submission: Submission
    sealed: bytes
    began_at: float
    seconds: float


def receive(
    backend: Backend, submission: Submission, sealed: bytes, upload_seconds: float = 0.0
) -> Receipt:
    """A participant who sends again, even another update, gets their first receipt back."""
    upload = _Upload(submission, sealed, time() - upload_seconds, upload_seconds)
    if not submission_is_signed(backend.domain, submission):
        raise BadInputError("the submission's signature is not its author's")
    if cid_of(sealed) != submission.update:
        raise BadInputError("the upload is not the update that was signed: their CIDs differ")
    try:
        return _group_commit(backend, submission.task, submission.round)(upload)
    except TooLateError:
        note_responsive(backend, submission.task, [submission.author])
        raise


@lru_cache(maxsize=64)
def _group_commit(backend: Backend, task_id: int, number: int) -> GroupCommit[_Upload, Receipt]:
    """Uploads that come together share a transaction, and its one wait for the disk."""
    most = _MOST_BYTES_AT_ONCE // backend.methods(task_id).uploads.upload_bytes
    return GroupCommit(partial(_store, backend, task_id, number), min(max(most, 1), 100))


def _store(
    backend: Backend, task_id: int, number: int, uploads: Sequence[_Upload]
) -> list[Receipt | FedsenseError]:
    with backend.db.writing() as session:
        batch = _Batch(backend, session, task_id, [it.submission.author for it in uploads], number)
        answers = [batch.take(upload) for upload in uploads]
        closed = batch.save()
    if closed:
        backend.signals.queue_advance(task_id)
    return answers


def pass_round(backend: Backend, task_id: int, address: str) -> None:
    """The open round need not wait for this participant."""
    with backend.db.writing() as session:
        closed = excuse(backend, session, task_id, [address])
    if closed:
        backend.signals.queue_advance(task_id)


def excuse(backend: Backend, session: Session, task_id: int, people: list[str]) -> bool:
    """Returns whether that closed the round, for which the caller queues a step once committed."""
    batch = _Batch(backend, session, task_id, people)
    for who in people:
        batch.excuse(who)
    return batch.save()


class _Batch:
    """Updates and passes for one round, by default the current one, in one transaction."""

    def __init__(
        self,
        backend: Backend,
        session: Session,
        task_id: int,
        people: list[str],
        number: int | None = None,
    ) -> None:
        self._backend, self._session, run = backend, session, session.connection().execute
        self._task = run(_LOCK_TASK, {"task": task_id}).one()
        number = self._task.settled + 1 if number is None else number
        self._round_key = {"task": task_id, "of_round": number}
        found = run(_ROUND, self._round_key).one_or_none()
        phase, self._count, self._awaited, self._counted_from = found or (None, 0, 0, 0.0)
        self._is_open = phase == Phase.OPEN and not self._task.status.is_over
        assignments = run(_ASSIGNMENTS, self._round_key | {"people": people}).all()
        self._passed = {it.address: it.passed for it in assignments}
        self._removed = {it.address for it in assignments if it.removed_at is not None}
        self._receipts = {it.address: Receipt.parse(it.receipt) for it in assignments if it.receipt}
        self._changes: list[dict[str, Any]] = []
        self._sealed: dict[str, bytes] = {}

    def take(self, upload: _Upload) -> Receipt | FedsenseError:
        backend, submission = self._backend, upload.submission
        who, number = submission.author, submission.round
        if who in self._receipts:
            return self._receipts[who]
        if who in self._removed:
            return RemovedError.of_task(submission.task)
        if not self._is_open:
            return TooLateError(f"round {number} is not open")
        if who not in self._passed:
            return ForbiddenError(f"round {number} did not select {who}")
        if submission.base_root != self._task.model_root:
            return TooLateError(f"the update is not to the model of round {number}")
        receipt = sign_receipt(backend.coordinator, backend.domain, submission, self._count)
        self._receipts[who], self._sealed[submission.update] = receipt, upload.sealed
        self._count += 1
        # A selector may ask more people than there are places, in case some drop out.
        if self._count >= backend.methods(submission.task).places:
            self._awaited = 0
        self._heard_from(
            who,
            receipt=receipt.to_bytes(),
            update=submission.update,
            train_ms=_ms(upload.began_at - self._counted_from),
            upload_ms=_ms(upload.seconds),
        )
        return receipt

    def excuse(self, who: str) -> None:
        if self._is_open and self._passed.get(who) is False and who not in self._receipts:
            self._heard_from(who, passed=True)

    def save(self) -> bool:
        """Closes the round once nobody is awaited, and says whether it did."""
        if not self._changes:
            return False
        run = self._session.connection().execute
        self._backend.objects.keep_named(self._session, self._sealed, is_update=True)
        run(_SET_ASSIGNMENT, self._changes)
        run(_SET_ROUND, self._round_key | {"receipts": self._count, "awaited": self._awaited})
        if not self._is_open:
            key = self._round_key["task"], self._round_key["of_round"]
            close(self._session, self._session.get_one(Round, key))
        return not self._is_open

    def _heard_from(self, who: str, **fields: Any) -> None:
        self._changes.append(self._round_key | {"who": who} | fields)
        self._awaited = max(self._awaited - (not self._passed[who]), 0)
        self._is_open = self._awaited > 0


def _ms(seconds: float) -> int:
    return min(max(round(seconds * 1000), 0), 2**32 - 1)
