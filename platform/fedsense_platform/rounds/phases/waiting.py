"""WAITING: the round opens once its time has come and enough participants are online."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import time

from sqlalchemy import func, insert, select, update
from sqlalchemy.orm import Session

from fedsense.api import TaskStatus
from fedsense.errors import UnreachableError
from fedsense.round.select import LINKS
from fedsense.rules.reputation import Roster, standings
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.rounds.mask_groups import assign_groups
from fedsense_platform.rounds.selection import candidates_of, select_from
from fedsense_platform.tasks.members import removed_members

# A participant who comes online queues a step at once. This covers a lost message.
_LOOK_AGAIN_SECONDS = 10
_LONGEST_PAUSE_AFTER_VOID = 3600
# Another machine's clock may be this far ahead.
_CLOCK_SLACK_SECONDS = 3


def open_when_ready(backend: Backend, task: Task) -> bool:
    if task.status == TaskStatus.STOPPING:
        create_empty_round(backend, task, Phase.CLOSED)
        return True
    if task.status == TaskStatus.PAUSED:
        with backend.db.writing() as session:
            still_paused = update(Task).filter_by(id=task.id, status=TaskStatus.PAUSED)
            session.execute(still_paused.values(due_at=None))
    else:
        _try_to_open(backend, task)
    return False


def _try_to_open(backend: Backend, task: Task) -> None:
    """Opens the round, or else records why not and when to look again."""
    settings = backend.spec(task.id).settings
    idle = TaskStatus.STALLED if task.settled else TaskStatus.WAITING
    if (start := _earliest_start(backend, task)) > time():
        return _wait(backend, task, task.status, task.note, start)

    fewest = backend.methods(task.id).uploads.min_selected
    needed = max(fewest, 0 if task.settled else settings.min_participants)
    candidates, unresponsive = candidates_of(backend, task)
    if len(candidates) < needed:
        note = f"{len(candidates)} of the {needed} participants needed are online"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    roster, selected = select_from(backend, task, candidates)
    if len(selected) < fewest:
        note = f"only {len(selected)} of those online are in good enough standing"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    if (on_chain := backend.ledger.task(task.id, roster.block).round) <= task.settled:
        raise UnreachableError(f"the chain does not show round {task.settled} as settled")
    if on_chain > task.settled + 1:
        # A receipt for a round that is settled already would cost the bond.
        note = "the chain has taken it further than the database: run `fedsense reindex`"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    # The round does not wait for the unresponsive, unless it would be void without them.
    excused = unresponsive if len(set(selected) - unresponsive) >= fewest else set()
    return create_round(backend, task, roster, selected, excused, Phase.OPEN)


def create_empty_round(backend: Backend, task: Task, phase: Phase) -> None:
    """Only a settlement ends a task, so stopping between rounds settles one that selects nobody."""
    roster = Roster(block=backend.confirmed_block(), operator=task.operator_address, evidence={})
    with _unchanged(backend, task) as (session, current):
        if current is not None:
            session.add(empty := _next_round(task, roster, 0, time()))
            empty.phase = phase


def create_round(
    backend: Backend,
    task: Task,
    roster: Roster,
    selected: Sequence[str],
    excused: set[str],
    phase: Phase,
) -> None:
    """Those who are `excused` may send an update, but the round does not wait for them."""
    methods, public_state = backend.methods(task.id), backend.public_state(task)
    standing_of, number = standings(roster, public_state.get(LINKS, {})), task.settled + 1
    of_round = {"task_id": task.id, "round": number}
    assignments = [
        of_round
        | {"address": who, "reputation": standing_of[who].fused.score, "passed": who in excused}
        for who in selected
    ]
    with _unchanged(backend, task) as (session, current):
        if current is None:
            return
        if phase == Phase.OPEN and roster.evidence.keys() & removed_members(session, task.id):
            current.due_at = 0.0  # One was removed just now, so the selection is made again.
        else:
            deadline_at = time() + methods.deadline(number, public_state)
            session.add(opened := _next_round(task, roster, len(selected), deadline_at))
            opened.phase, opened.awaited = phase, len(set(selected) - excused)
            terms = methods.round_terms(number, len(selected), public_state)
            opened.assured = methods.payout.assured(terms)
            session.execute(insert(Assignment), assignments)
            # Mask groups, if the task has any, must be fixed before anyone hears of the round.
            assign_groups(backend, session, task, selected)
            current.note, current.due_at = "", deadline_at
            if current.status not in (TaskStatus.PAUSED, TaskStatus.STOPPING):
                current.status = TaskStatus.RUNNING


def _next_round(task: Task, roster: Roster, selected: int, deadline_at: float) -> Round:
    return Round(
        task_id=task.id,
        number=task.settled + 1,
        roster=roster.to_bytes(),
        selected=selected,
        awaited=selected,
        opened_at=time(),
        deadline_at=deadline_at,
    )


def _earliest_start(backend: Backend, task: Task) -> float:
    settings = backend.spec(task.id).settings
    with backend.db.reading() as session:
        previous = session.get(Round, (task.id, task.settled))
        if previous is None:
            return settings.start_at.timestamp() if settings.start_at else 0.0
        if max(previous.opened_at, previous.settled_at or 0) > time() + _CLOCK_SLACK_SECONDS:
            previous = _not_after_now(backend, previous)
        start = previous.opened_at + settings.round_every
        if not previous.void:
            return start
        # Void rounds cost gas and use up nothing, so a run of them must slow down.
        counted = select(func.max(Round.number)).filter_by(task_id=task.id, void=False)
        void_in_a_row = task.settled - (session.scalar(counted) or 0)
    pause = min(1 << min(void_in_a_row - 1, 20), _LONGEST_PAUSE_AFTER_VOID)
    return max(start, (previous.settled_at or 0) + pause)


def _not_after_now(backend: Backend, settled: Round) -> Round:
    """The clock has gone back since, and the next round must not wait for it to catch up."""
    with backend.db.writing() as session:
        row = session.get_one(Round, (settled.task_id, settled.number))
        row.settled_at = min(row.settled_at or time(), time())
        row.opened_at = min(row.opened_at, row.settled_at)
    return row


def _wait(backend: Backend, task: Task, status: TaskStatus, note: str, until: float) -> None:
    with _unchanged(backend, task) as (_, current):
        if current is not None:
            current.status, current.note, current.due_at = status, note, until


@contextmanager
def _unchanged(backend: Backend, task: Task) -> Iterator[tuple[Session, Task | None]]:
    """A transaction, with the task's row unless the operator or another worker came first."""
    with backend.db.writing() as session:
        current = session.get_one(Task, task.id, with_for_update=True)
        same = (current.status, current.settled) == (task.status, task.settled)
        opened = task.current_round(session)
        yield session, current if same and opened is None else None
