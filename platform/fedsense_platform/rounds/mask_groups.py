"""The coordinator's part in secure aggregation: it passes on keys and shares, and keeps answers.

All of it is in the database, so a crash loses nothing. Only the latest round's rows are kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from time import time
from typing import NamedTuple

from sqlalchemy import Row, bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.privacy.groups import (
    Group,
    MaskAssignment,
    MaskKey,
    Unmasking,
    UnmaskRequest,
    digest_of,
    draw_groups,
    unmasking_is_signed,
)
from fedsense.privacy.masking import Masker, answer_bytes, quorum
from fedsense.privacy.secure_aggregation import Grouped, parts_for
from fedsense.wire.messages import Submission
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, MaskGroupMember, Member, Round, Task

# Those who are asked have just been waiting for it, and have little to compute.
_LONGEST_UNMASKING_SECONDS = 30

_ROWS = (
    select(
        MaskGroupMember.address,
        MaskGroupMember.group,
        MaskGroupMember.shares,
        MaskGroupMember.answer,
    )
    .filter_by(task_id=bindparam("task"), round=bindparam("number"))
    .order_by(MaskGroupMember.address)
)
_ROWS_OF_GROUP = _ROWS.filter_by(group=bindparam("group"))
_Rows = Sequence[Row[str, int, bytes | None, bytes | None]]


class _Draw(NamedTuple):
    groups: list[Group]
    # Each person's group, in order of address.
    group_of: dict[str, int]


def is_masked(backend: Backend, task_id: int) -> bool:
    return backend.spec(task_id).settings.privacy.secure_aggregation


def set_key(backend: Backend, task_id: int, address: str, key: MaskKey) -> None:
    """For the rounds that open from now on. A bad key would stop its whole group."""
    if key.address != address or not key.is_signed(backend.domain, task_id):
        raise BadInputError("the masking key is not signed by this participant, for this task")
    Masker().agree(key.key)
    own = update(Member).filter_by(task_id=task_id, address=address)
    others = select(Member.mask_key).where(Member.task_id == task_id, Member.address != address)
    with backend.db.writing() as session:
        session.get_one(Task, task_id, with_for_update=True)
        if any(key.key.encode() in held for held in session.scalars(others) if held):
            raise BadInputError("that masking key is another participant's")
        session.execute(own.values(mask_key=key.to_bytes()))


def seat_groups(backend: Backend, session: Session, task: Task, selected: Sequence[str]) -> None:
    """In the transaction that opens the round, so that its keys never change."""
    privacy, number = backend.spec(task.id).settings.privacy, task.settled + 1
    if not privacy.secure_aggregation:
        return
    members = session.execute(select(Member.address, Member.mask_key).filter_by(task_id=task.id))
    keys = {address: key for address, key in members}  # noqa: C416 (a result is no mapping)
    seats = [
        {"task_id": task.id, "round": number, "address": who, "group": at, "key": keys[who]}
        for at, group in enumerate(draw_groups(number, selected, privacy.group_size))
        for who in group
    ]
    session.execute(delete(MaskGroupMember).filter_by(task_id=task.id))
    session.execute(insert(MaskGroupMember), seats)


def seating(backend: Backend, task_id: int, number: int, address: str) -> MaskAssignment:
    draw, at = _place(backend, task_id, number, address)
    return MaskAssignment(selected=tuple(draw.group_of), keys=draw.groups[at].keys)


def expect_own_group(backend: Backend, submission: Submission) -> None:
    """A receipt for an upload that was masked with any other group would fail the audit."""
    if is_masked(backend, submission.task):
        draw, at = _place(backend, submission.task, submission.round, submission.author)
        circle = draw.groups[at].circle(submission.task, submission.round)
        if submission.update_root != circle.digest.hex():
            raise BadInputError("the update is not masked with the group that was drawn for it")


def awaits_answers(backend: Backend, task: Task, closed: Round) -> bool:
    """Whether a closed round cannot be played yet. The first call asks its groups to unmask."""
    intake = backend.methods(task.id).intake
    if not isinstance(intake, Grouped) or not closed.receipts or closed.answers_awaited == 0:
        return False
    shares = _read_shares(backend, task, intake) if closed.answers_awaited is None else {}
    with backend.db.writing() as session:
        held = session.get_one(Task, task.id, with_for_update=True)
        current = session.get_one(Round, (task.id, closed.number))
        if current.answers_awaited is None:
            _ask(backend, session, current, shares)
        elif current.served_at >= current.deadline_at:
            current.answers_awaited = 0
        held.due_at = current.deadline_at if current.answers_awaited else 0.0
        return bool(current.answers_awaited)


def summons(backend: Backend, task_id: int, number: int, address: str) -> UnmaskRequest:
    """Once the round has asked for answers. It is empty, if none is needed of this member."""
    draw, at = _place(backend, task_id, number, address)
    with backend.db.engine.connect() as connection:
        place = {"task": task_id, "number": number, "group": at}
        rows = connection.execute(_ROWS_OF_GROUP, place).all()
    group = _filled(draw.groups[at], rows)
    if not _needs_answer(group, address):
        return UnmaskRequest()
    parts = parts_for(address, group, {row.address: row.shares for row in rows})
    return UnmaskRequest(survivors=group.survivors, parts=tuple(part.hex() for part in parts))


def receive_answer(backend: Backend, task_id: int, number: int, given: Unmasking) -> None:
    """Safe to repeat. A group keeps the first answers that make its quorum."""
    draw, at = _place(backend, task_id, number, given.address)
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        current = session.get_one(Round, (task_id, number))
        place = {"task": task_id, "number": number, "group": at}
        rows = session.connection().execute(_ROWS_OF_GROUP, place).all()
        group = _filled(draw.groups[at], rows)
        if not (current.answers_awaited and _needs_answer(group, given.address)):
            return
        parts = parts_for(given.address, group, {row.address: row.shares for row in rows})
        if not (
            len(given.answer) == 2 * answer_bytes(len(group.keys), len(group.survivors))
            and given.heard == digest_of(parts)
            and unmasking_is_signed(backend.domain, group.circle(task_id, number), group, given)
        ):
            raise BadInputError("that is not a signed answer to what this member was asked")
        own = update(MaskGroupMember).filter_by(task_id=task_id, address=given.address)
        session.connection().execute(own.values(answer=given.to_bytes()))
        current.answers_awaited -= 1
        if current.answers_awaited:
            return
        task.due_at = 0.0
    backend.signals.queue_advance(task_id)


def round_groups(backend: Backend, task_id: int, number: int) -> list[Group]:
    """As the report has them. A task without masks has none."""
    if not is_masked(backend, task_id):
        return []
    rows = defaultdict(list)
    with backend.db.engine.connect() as connection:
        for row in connection.execute(_ROWS, {"task": task_id, "number": number}):
            rows[row.group].append(row)
    return [_filled(_draw(backend, task_id, number).groups[at], rows[at]) for at in sorted(rows)]


def _read_shares(backend: Backend, task: Task, intake: Grouped) -> dict[str, bytes]:
    """Those of each upload that can be read."""
    sent = select(Assignment.address, Assignment.update).filter_by(
        task_id=task.id, round=task.settled + 1
    )
    with backend.db.reading() as session:
        uploads = session.execute(sent.where(Assignment.update.is_not(None))).all()
    key, shares = backend.task_key(task), {}
    for who, cid in uploads:
        sealed = backend.objects.read(str(cid))
        if masked := intake.envelope.open(sealed, key, task.id, task.settled + 1, who):
            shares[who] = masked.shares
    return shares


def _ask(backend: Backend, session: Session, current: Round, shares: dict[str, bytes]) -> None:
    task_id = current.task_id
    if rows := [{"task_id": task_id, "address": who, "shares": it} for who, it in shares.items()]:
        session.execute(update(MaskGroupMember), rows)
    current.answers_awaited = sum(
        quorum(len(group.keys))
        for group in _draw(backend, task_id, current.number).groups
        if len(shares.keys() & group.addresses) >= quorum(len(group.keys))
    )
    seconds = min(backend.spec(task_id).settings.deadline, _LONGEST_UNMASKING_SECONDS)
    current.served_at, current.deadline_at = time(), time() + seconds


def _needs_answer(group: Group, address: str) -> bool:
    answered = [each.address for each in group.answers]
    is_asked = address in group.survivors and address not in answered
    return is_asked and len(answered) < quorum(len(group.keys)) <= len(group.survivors)


def _filled(drawn: Group, rows: _Rows) -> Group:
    survivors = tuple(row.address for row in rows if row.shares)
    answers = tuple(Unmasking.parse(row.answer) for row in rows if row.answer)
    return drawn.model_copy(update={"survivors": survivors, "answers": answers})


def _place(backend: Backend, task_id: int, number: int, address: str) -> tuple[_Draw, int]:
    draw = _draw(backend, task_id, number)
    if address not in draw.group_of:
        raise ForbiddenError(f"round {number} did not select {address}")
    return draw, draw.group_of[address]


@lru_cache(maxsize=32)
def _draw(backend: Backend, task_id: int, number: int) -> _Draw:
    seats = select(MaskGroupMember.address, MaskGroupMember.group, MaskGroupMember.key)
    with backend.db.reading() as session:
        rows = sorted(session.execute(seats.filter_by(task_id=task_id, round=number)))
    if not rows:
        raise TooLateError(f"round {number} has no masked groups, or is over")
    keys = defaultdict(list)
    for row in rows:
        keys[row.group].append(MaskKey.parse(row.key))
    groups = [Group(keys=tuple(keys[at])) for at in sorted(keys)]
    return _Draw(groups, {row.address: row.group for row in rows})
