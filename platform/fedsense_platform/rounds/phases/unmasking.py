"""UNMASKING: each mask group's survivors send the shares that lift the masks from their sum.

A worker first reads who survived, and then waits. The web server passes on the unmask requests,
takes the answers, and closes the round with the last one that is needed.
"""

from time import time

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError
from fedsense.privacy.groups import UnmaskRequest, digest_of, mask_group, unmasking_is_signed
from fedsense.privacy.masking import answer_bytes, quorum
from fedsense.privacy.secure_aggregation import MaskedUploads, parts_for
from fedsense.round.group_reports import GroupReport, Unmasking
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, MaskGroupMember, Phase, Round, Task
from fedsense_platform.rounds.mask_groups import mask_groups_of, read_group

# The members are waiting for the request already, and have little to compute.
_LONGEST_UNMASKING_SECONDS = 30


def await_answers(backend: Backend, task: Task) -> bool:
    with backend.db.reading() as session:
        current = session.get_one(Round, (task.id, task.settled + 1))
    shares = _read_shares(backend, task) if current.answers_awaited is None else {}
    with backend.db.writing() as session:
        locked = session.get_one(Task, task.id, with_for_update=True)
        current = session.get_one(Round, (task.id, current.number))
        if current.phase != Phase.UNMASKING:
            return True
        if current.answers_awaited is None:
            _request_answers(backend, session, current, shares)
        if current.answers_awaited and current.served_at < current.deadline_at:
            locked.due_at = current.deadline_at
            return False
        _finish(locked, current)
    return True


def request_for(backend: Backend, task_id: int, number: int, address: str) -> UnmaskRequest:
    """It is empty if no answer is needed from this member."""
    draw = mask_groups_of(backend, task_id, number)
    with backend.db.engine.connect() as connection:
        group, shares = read_group(connection, draw, address)
    if not _needs_answer(group, address):
        return UnmaskRequest()
    parts = parts_for(address, group, shares)
    return UnmaskRequest(survivors=group.survivors, parts=tuple(part.hex() for part in parts))


def receive_answer(backend: Backend, task_id: int, number: int, given: Unmasking) -> None:
    """Safe to repeat. A group keeps the first answers that make its quorum."""
    draw = mask_groups_of(backend, task_id, number)
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        current = session.get_one(Round, (task_id, number))
        group, shares = read_group(session.connection(), draw, given.address)
        if current.phase != Phase.UNMASKING or not _needs_answer(group, given.address):
            return
        if not (
            len(given.answer) == 2 * answer_bytes(len(group.keys), len(group.survivors))
            and given.heard == digest_of(parts_for(given.address, group, shares))
            and unmasking_is_signed(
                backend.domain, mask_group(group, task_id, number), group, given
            )
        ):
            raise BadInputError("that is not a signed answer to what this member was asked")
        own = update(MaskGroupMember).filter_by(task_id=task_id, address=given.address)
        session.connection().execute(own.values(answer=given.to_bytes()))
        assert current.answers_awaited
        current.answers_awaited -= 1
        if current.answers_awaited:
            return
        _finish(task, current)
    backend.signals.queue_advance(task_id)


def _finish(task: Task, current: Round) -> None:
    current.phase, current.answers_awaited, task.due_at = Phase.CLOSED, 0, 0.0


def _read_shares(backend: Backend, task: Task) -> dict[str, bytes]:
    """The shares that came with each upload that can be opened. Their senders are the survivors."""
    protocol = backend.methods(task.id).uploads
    assert isinstance(protocol, MaskedUploads)
    sent = select(Assignment.address, Assignment.update).filter_by(
        task_id=task.id, round=task.settled + 1
    )
    with backend.db.reading() as session:
        uploads = session.execute(sent.where(Assignment.update.is_not(None))).all()
    key, shares = backend.task_key(task), {}
    for who, cid in uploads:
        sealed = backend.objects.read(str(cid))
        if masked := protocol.envelope.open(sealed, key, task.id, task.settled + 1, who):
            shares[who] = masked.shares
    return shares


def _request_answers(
    backend: Backend, session: Session, current: Round, shares: dict[str, bytes]
) -> None:
    task_id = current.task_id
    if rows := [{"task_id": task_id, "address": who, "shares": it} for who, it in shares.items()]:
        session.execute(update(MaskGroupMember), rows)
    current.answers_awaited = sum(
        quorum(len(group.keys))
        for group in mask_groups_of(backend, task_id, current.number).groups
        if len(shares.keys() & group.addresses) >= quorum(len(group.keys))
    )
    seconds = min(backend.spec(task_id).settings.deadline, _LONGEST_UNMASKING_SECONDS)
    current.served_at, current.deadline_at = time(), time() + seconds


def _needs_answer(group: GroupReport, address: str) -> bool:
    answered = [each.address for each in group.answers]
    is_asked = address in group.survivors and address not in answered
    return is_asked and len(answered) < quorum(len(group.keys)) <= len(group.survivors)
