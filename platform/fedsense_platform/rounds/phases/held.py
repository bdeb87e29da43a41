"""HELD: after a restore, the round waits for the receipts that the database may have forgotten.

`recovery.recall` starts this and takes the members' answers. The round then opens again with the
receipts that came back, or fails if the rest of its record is lost.
"""

from collections.abc import Sequence
from contextlib import suppress
from time import time

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fedsense.api import LONGEST_RETRY_SECONDS, TaskStatus
from fedsense.wire.messages import Receipt
from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Member, Phase, ReceiptRecall, Round, Task
from fedsense_platform.rounds.mask_groups import is_masked
from fedsense_platform.rounds.phases.open import close
from fedsense_platform.rounds.phases.reported import note_halt
from fedsense_platform.rounds.phases.waiting import create_empty_round, create_round
from fedsense_platform.rounds.selection import candidates_of, select_from
from fedsense_platform.tasks.funds import free_funds

# After the first answer, agents that the database has forgotten get this long to reconnect.
_GRACE_SECONDS = 2 * LONGEST_RETRY_SECONDS
_LOOK_AGAIN_SECONDS, _ASK_THE_CHAIN_SECONDS = 10, 600
_NOT_WHOLE = "a restore lost part of the round's record"


def await_recall(backend: Backend, task: Task) -> bool:
    with backend.db.reading() as session:
        current = task.current_round(session)
    # A round that had closed before the backup cannot have given a receipt since.
    was_closed, number = current is not None and current.phase != Phase.HELD, task.settled + 1
    if task.recall == ReceiptRecall.ASKING and not was_closed:
        with backend.db.reading() as session:
            # A removed member's agent has stopped, and it got no receipt that is not known.
            asked = select(Member.recall_answered_at).filter_by(task_id=task.id, removed_at=None)
            members = session.scalars(asked).all()
        answers = [each for each in members if each is not None]
        if not answers or len(answers) < len(members):
            note = _awaiting(task, len(answers), len(members))
            return _wait(backend, task, note, _LOOK_AGAIN_SECONDS)
        if 0 <= (waited := time() - min(answers)) < _GRACE_SECONDS:
            note = "after a restore, it gives members whom it has forgotten a few seconds to call"
            return _note(backend, task, note, _GRACE_SECONDS - waited)

    receipts = backend.unsettled_receipts(task)
    if obstacle := _obstacle(backend, task, current, receipts):
        return _wait(backend, task, f"{obstacle}. Stopping the task keeps its bond")
    if current is None:
        is_whole = not receipts or _reopen(backend, task, receipts)
    else:
        # One that selected nobody was made below, by a step that a crash cut short.
        can_take_them = current.selected > 0 and _takes_uploads(backend, task)
        is_whole = len(receipts) == current.receipts or can_take_them
    if is_whole:
        return _end(backend, task, receipts)
    if task.status != TaskStatus.STOPPING:
        unjudged = "Stopping the task shares that round's reward equally"
        return _wait(backend, task, f"{_NOT_WHOLE}, so round {number} cannot be judged. {unjudged}")
    create_empty_round(backend, task, Phase.HELD)
    return _end(backend, task, receipts, failure=_NOT_WHOLE)


def _obstacle(
    backend: Backend, task: Task, current: Round | None, receipts: Sequence[Receipt]
) -> str | None:
    """Why the contract would not take the round with these receipts."""
    state, number = backend.ledger.task(task.id), task.settled + 1
    if current is not None and current.phase == Phase.REPORTED:
        return None
    if state.round != number:
        return f"the chain has gone past round {number}, which `fedsense reindex` mends"
    if state.recorded:
        return f"round {number} was partly settled by a report that a restore has lost"
    if [each.number for each in receipts] != list(range(len(receipts))):
        return f"a receipt of round {number} that was given before a restore is not back"
    return None


def _awaiting(task: Task, answered: int, members: int) -> str:
    return (
        f"after a restore, {answered:,} of its {members:,} known members have said whether they "
        f"hold a receipt for round {task.settled + 1}. It goes on once all have. Resuming it goes "
        "on without the rest, and a receipt of theirs could then cost the bond"
    )


def _wait(backend: Backend, task: Task, note: str, seconds: float = _ASK_THE_CHAIN_SECONDS) -> bool:
    """A stopping task does not wait. It has the contract halt it, which keeps the bond."""
    if task.status != TaskStatus.STOPPING:
        return _note(backend, task, note, seconds)
    free_funds(backend, task)
    if note_halt(backend, task.id):
        return True
    note += ". Notice is given, so the escrow returns within two dispute windows in any case"
    window = backend.spec(task.id).settings.dispute_window
    return _note(backend, task, note, min(_ASK_THE_CHAIN_SECONDS, window / 10))


def _note(backend: Backend, task: Task, note: str, seconds: float) -> bool:
    with backend.db.writing() as session:
        current = session.get_one(Task, task.id, with_for_update=True)
        current.note, current.due_at = note, time() + seconds
    return False


def _takes_uploads(backend: Backend, task: Task) -> bool:
    return backend.methods(task.id).uploads.direct


def _reopen(backend: Backend, task: Task, receipts: Sequence[Receipt]) -> bool:
    """Makes the forgotten round again, if the selector chooses all who hold its receipts."""
    # Members' receipts and updates cannot bring back a round's mask groups or its edges' reports.
    if is_masked(backend, task.id) or not _takes_uploads(backend, task):
        return False
    holders = {each.submission.author for each in receipts}
    with suppress(UnavailableError):
        online, unresponsive = candidates_of(backend, task)
        for candidates in (holders.union(online), holders):
            roster, selected = select_from(backend, task, sorted(candidates))
            if holders <= set(selected):
                create_round(backend, task, roster, selected, unresponsive - holders, Phase.HELD)
                return True
    return False


def _end(
    backend: Backend, task: Task, receipts: Sequence[Receipt], failure: str | None = None
) -> bool:
    deadline = backend.spec(task.id).settings.deadline
    with backend.db.writing() as session:
        locked = session.get_one(Task, task.id, with_for_update=True)
        current = task.current_round(session)
        if current is None or current.phase == Phase.HELD:
            if backend.unsettled_receipts(task) != receipts or (receipts and current is None):
                return True  # Another receipt came back meanwhile, or the task changed.
            if current is not None:
                _assign_receipts(session, current, receipts)
                current.served_at, current.deadline_at = time(), time() + deadline
                is_full = current.receipts >= backend.methods(task.id).places
                is_open = current.awaited and not is_full and locked.status != TaskStatus.STOPPING
                if failure:
                    current.phase, locked.failure = Phase.FAILED, failure
                elif is_open:
                    current.phase = Phase.OPEN
                else:
                    close(session, current)
        locked.recall, locked.note, locked.due_at = None, "", 0.0
        session.execute(update(Member).filter_by(task_id=task.id).values(recalled_receipt=None))
    return True


def _assign_receipts(session: Session, current: Round, receipts: Sequence[Receipt]) -> None:
    for receipt in receipts:
        of_round = {"task_id": current.task_id, "round": current.number}
        who = receipt.submission.author
        if (assignment := session.get(Assignment, (*of_round.values(), who))) is None:
            session.add(
                assignment := Assignment(**of_round, address=who, reputation=0, passed=True)
            )
        if assignment.receipt is None:
            assignment.receipt, assignment.update = receipt.to_bytes(), receipt.submission.update
            current.awaited = max(current.awaited - (not assignment.passed), 0)
    current.receipts = len(receipts)
