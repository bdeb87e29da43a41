"""The mask groups of a round with secure aggregation: their keys, shares and answers.

All of it is in the database, so a crash loses nothing. Only the latest round's rows are kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.privacy.groups import MaskAssignment, draw_groups, mask_group, mask_key_is_signed
from fedsense.privacy.masking import Masker
from fedsense.round.group_reports import GroupReport, MaskKey, Unmasking
from fedsense.wire.messages import Submission
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import MaskGroupMember, Member, Task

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


class MaskGroups(NamedTuple):
    """A round's groups as they were drawn, which never change."""

    task: int
    round: int
    groups: list[GroupReport]
    # The index of each member's group, in order of address.
    indices: dict[str, int]

    def index_of(self, address: str) -> int:
        if address not in self.indices:
            raise ForbiddenError(f"round {self.round} did not select {address}")
        return self.indices[address]


def is_masked(backend: Backend, task_id: int) -> bool:
    """The platform relays keys and shares for this upload protocol, and for no other."""
    return backend.spec(task_id).settings.privacy.secure_aggregation


def set_key(backend: Backend, task_id: int, address: str, key: MaskKey) -> None:
    """For the rounds that open from now on. A bad key would stop its whole group."""
    if key.address != address or not mask_key_is_signed(key, backend.domain, task_id):
        raise BadInputError("the masking key is not signed by this participant, for this task")
    Masker().agree(key.key)
    own = update(Member).filter_by(task_id=task_id, address=address)
    others = select(Member.mask_key).where(Member.task_id == task_id, Member.address != address)
    with backend.db.writing() as session:
        session.get_one(Task, task_id, with_for_update=True)
        # Searched as bytes, since parsing every member's key for each newcomer would be slow.
        if any(key.key.encode() in held for held in session.scalars(others) if held):
            raise BadInputError("that masking key is another participant's")
        session.execute(own.values(mask_key=key.to_bytes()))


def assign_groups(backend: Backend, session: Session, task: Task, selected: Sequence[str]) -> None:
    """In the transaction that opens the round, so that its keys never change."""
    if not is_masked(backend, task.id):
        return
    privacy, number = backend.spec(task.id).settings.privacy, task.settled + 1
    members = session.execute(select(Member.address, Member.mask_key).filter_by(task_id=task.id))
    keys = {address: key for address, key in members}  # noqa: C416 (a result is no mapping)
    rows = [
        {"task_id": task.id, "round": number, "address": who, "group": at, "key": keys[who]}
        for at, group in enumerate(draw_groups(number, selected, privacy.group_size))
        for who in group
    ]
    session.execute(delete(MaskGroupMember).filter_by(task_id=task.id))
    session.execute(insert(MaskGroupMember), rows)


def assignment_of(backend: Backend, task_id: int, number: int, address: str) -> MaskAssignment:
    draw = mask_groups_of(backend, task_id, number)
    return MaskAssignment(
        selected=tuple(draw.indices), keys=draw.groups[draw.index_of(address)].keys
    )


def expect_own_group(backend: Backend, submission: Submission) -> None:
    """A receipt for an upload that was masked with any other group would fail the audit."""
    if is_masked(backend, submission.task):
        draw = mask_groups_of(backend, submission.task, submission.round)
        group = draw.groups[draw.index_of(submission.author)]
        if submission.update_root != mask_group(group, draw.task, draw.round).digest.hex():
            raise BadInputError("the update is not masked with the group that was drawn for it")


def round_groups(backend: Backend, task_id: int, number: int) -> list[GroupReport]:
    """As the report has them. A task without masks has none."""
    rows = defaultdict(list)
    with backend.db.engine.connect() as connection:
        for row in connection.execute(_ROWS, {"task": task_id, "number": number}):
            rows[row.group].append(row)
    return [
        _filled(mask_groups_of(backend, task_id, number).groups[at], rows[at])
        for at in sorted(rows)
    ]


def read_group(
    connection: Connection, draw: MaskGroups, address: str
) -> tuple[GroupReport, dict[str, bytes]]:
    """A member's group with its survivors and answers so far, and each survivor's shares."""
    at = draw.index_of(address)
    of_group = {"task": draw.task, "number": draw.round, "group": at}
    rows = connection.execute(_ROWS_OF_GROUP, of_group).all()
    return _filled(draw.groups[at], rows), {row.address: row.shares for row in rows if row.shares}


def _filled(drawn: GroupReport, rows: _Rows) -> GroupReport:
    survivors = tuple(row.address for row in rows if row.shares)
    answers = tuple(Unmasking.parse(row.answer) for row in rows if row.answer)
    return drawn.model_copy(update={"survivors": survivors, "answers": answers})


@lru_cache(maxsize=32)
def mask_groups_of(backend: Backend, task_id: int, number: int) -> MaskGroups:
    members = select(MaskGroupMember.address, MaskGroupMember.group, MaskGroupMember.key)
    with backend.db.reading() as session:
        rows = sorted(session.execute(members.filter_by(task_id=task_id, round=number)))
    if not rows:
        raise TooLateError(f"round {number} has no masked groups, or is over")
    keys = defaultdict(list)
    for row in rows:
        keys[row.group].append(MaskKey.parse(row.key))
    groups = [GroupReport(keys=tuple(keys[at])) for at in sorted(keys)]
    return MaskGroups(task_id, number, groups, {row.address: row.group for row in rows})
