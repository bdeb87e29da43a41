"""Who is online, and whom of them the task's selector chooses for its next round."""

from collections.abc import Sequence
from time import time

from sqlalchemy import select

from fedsense.round.select import select_participants
from fedsense.rules.reputation import Roster
from fedsense.task.declarations import with_declarations
from fedsense_chain.conversions import read_roster
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Member, Round, Task
from fedsense_platform.rounds.mask_groups import is_masked
from fedsense_platform.tasks.declarations import declarations_of
from fedsense_platform.tasks.members import note_responsive

# For this long after a settlement, those who sent that round an update count as online.
_RECENT_SECONDS = 10


def candidates_of(backend: Backend, task: Task) -> tuple[list[str], set[str]]:
    """The members who are online and can be selected, and all who are unresponsive.

    Whoever sent the last round an update counts as online, in case Redis forgot.
    """
    members = select(Member.address, Member.is_unresponsive).filter_by(task_id=task.id)
    members = members.where(Member.session_hash.is_not(None), Member.removed_at.is_(None))
    if backend.methods(task.id).asks:
        members = members.where(Member.declaration.is_not(None))
    # Masks are agreed from the keys that are known as the round opens.
    if is_masked(backend, task.id):
        members = members.where(Member.mask_key.is_not(None))
    last_round = select(Assignment.address).filter_by(task_id=task.id, round=task.settled)
    with backend.db.reading() as session:
        online = backend.signals.online(task.id)
        senders = set(session.scalars(last_round.where(Assignment.update.is_not(None))))
        previous = session.get(Round, (task.id, task.settled))
        if previous is not None and time() - (previous.settled_at or 0) < _RECENT_SECONDS:
            online |= senders
        rows = session.execute(members).all()
    unresponsive = {who for who, is_unresponsive in rows if is_unresponsive}
    if unresponsive & senders:
        note_responsive(backend, task.id, unresponsive & senders)
    return sorted(online.intersection(who for who, _ in rows)), unresponsive - senders


def select_from(
    backend: Backend, task: Task, candidates: list[str]
) -> tuple[Roster, Sequence[str]]:
    """The candidates' reputations at a confirmed block, and those who are selected."""
    spec, number, block = backend.spec(task.id), task.settled + 1, backend.confirmed_block()
    roster = read_roster(backend.ledger, spec, task.operator_address, candidates, block)
    methods, public_state = backend.methods(task.id), backend.public_state(task)
    if methods.asks:
        declared, key = declarations_of(backend, task.id), backend.task_key(task)
        roster = with_declarations(
            methods, roster, declared, public_state, task=task.id, number=number, key=key
        )
    return roster, select_participants(methods, number, roster, public_state)
