"""Opening a round: waiting for its time and for enough people, then selecting from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import time

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from fedsense.api import Status
from fedsense.round.methods import LINKS
from fedsense.round.report import Report
from fedsense.rules.checks import Tally
from fedsense.rules.reputation import Roster, standings
from fedsense.task.declarations import with_declarations
from fedsense_chain.conversions import read_roster
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Member, Phase, Round, Task
from fedsense_platform.rounds.inbox import note_responsive
from fedsense_platform.rounds.mask_groups import is_masked, seat_groups
from fedsense_platform.tasks.declarations import declarations_of

# Arrivals prompt a look at once. This is in case their message is lost.
_LOOK_AGAIN_SECONDS = 10
_LONGEST_PAUSE_AFTER_VOID = 3600
# Another machine's clock may be this far ahead.
_CLOCK_SLACK_SECONDS = 3


def open_round(backend: Backend, task: Task) -> None:
    """Opens the next round, or else records why not and when to look again."""
    settings = backend.spec(task.id).settings
    idle = Status.STALLED if task.settled else Status.WAITING
    if (start := _earliest_start(backend, task)) > time():
        return _wait(backend, task, task.status, task.note, start)

    fewest = backend.methods(task.id).intake.fewest
    needed = max(fewest, 0 if task.settled else settings.min_participants)
    candidates, unresponsive = _candidates(backend, task)
    if len(candidates) < needed:
        note = f"{len(candidates)} of the {needed} participants needed are online"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    roster, selected = _select(backend, task, candidates)
    if len(selected) < fewest:
        note = f"only {len(selected)} of those online are in good enough standing"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    if backend.ledger.task(task.id, roster.block).round != task.settled + 1:
        backend.expect_whole_chain()
        # A receipt for a round that is settled already would cost the bond.
        note = "the chain has taken it further than the database: run `fedsense reindex`"
        return _wait(backend, task, idle, note, time() + _LOOK_AGAIN_SECONDS)
    # A round that needs them to count waits for them too.
    excused = unresponsive if len(set(selected) - unresponsive) >= fewest else set()
    return _open(backend, task, roster, selected, excused, Phase.OPEN)


def reopen_round(backend: Backend, task: Task, holders: set[str]) -> bool:
    """Holds a round like one that was forgotten, if the rules select all who have its receipts."""
    online, unresponsive = _candidates(backend, task)
    for candidates in (holders.union(online), holders):
        roster, selected = _select(backend, task, sorted(candidates))
        if holders <= set(selected):
            _open(backend, task, roster, selected, unresponsive - holders, Phase.HELD)
            return True
    return False


def open_empty_round(backend: Backend, task: Task, phase: Phase = Phase.CLOSED) -> None:
    """Only a settlement ends a task, so stopping between rounds settles one that asks nobody."""
    roster = Roster(block=backend.confirmed_block(), operator=task.operator_address, evidence={})
    with _unchanged(backend, task) as (session, current):
        if current is not None:
            session.add(empty := _next_round(task, roster, 0, time()))
            empty.phase = phase


def _select(backend: Backend, task: Task, candidates: list[str]) -> tuple[Roster, Sequence[str]]:
    spec, number, block = backend.spec(task.id), task.settled + 1, backend.confirmed_block()
    roster = read_roster(backend.ledger, spec, task.operator_address, candidates, block)
    methods, tallies = backend.methods(task.id), latest_tallies(backend, task)
    if methods.asks:
        declared, key = declarations_of(backend, task.id), backend.task_key(task)
        roster = with_declarations(
            methods, roster, declared, tallies, task=task.id, number=number, key=key
        )
    return roster, methods.select(number, roster, tallies)


def _open(
    backend: Backend,
    task: Task,
    roster: Roster,
    selected: Sequence[str],
    excused: set[str],
    phase: Phase,
) -> None:
    methods, tallies = backend.methods(task.id), latest_tallies(backend, task)
    held, number = standings(roster, tallies.get(LINKS, {})), task.settled + 1
    place = {"task_id": task.id, "round": number}
    seats = [
        place | {"address": who, "reputation": held[who].fused.score, "passed": who in excused}
        for who in selected
    ]
    with _unchanged(backend, task) as (session, current):
        if current is not None:
            deadline_at = time() + methods.deadline(number, tallies)
            session.add(opened := _next_round(task, roster, len(selected), deadline_at))
            opened.phase, opened.awaited = phase, len(set(selected) - excused)
            prospect = methods.prospect(number, len(selected), tallies)
            opened.assured = methods.payout.assured(prospect)
            session.execute(insert(Assignment), seats)
            seat_groups(backend, session, task, selected)
            current.note, current.due_at = "", deadline_at
            if current.status not in (Status.PAUSED, Status.STOPPING):
                current.status = Status.RUNNING


def latest_report(backend: Backend, task: Task) -> Report | None:
    return backend.report(task.head) if task.settled else None


def latest_tallies(backend: Backend, task: Task) -> dict[str, Tally]:
    report = latest_report(backend, task)
    return report.outcome.decision.tallies if report else {}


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


def _candidates(backend: Backend, task: Task) -> tuple[list[str], set[str]]:
    """Members who are online, and those that are unresponsive.

    Whoever sent the last round an update counts as online, in case Redis forgot.
    """
    members = select(Member.address, Member.is_unresponsive).filter_by(task_id=task.id)
    members = members.where(Member.session_hash.is_not(None))
    if backend.methods(task.id).asks:
        members = members.where(Member.declaration.is_not(None))
    if is_masked(backend, task.id):
        members = members.where(Member.mask_key.is_not(None))
    seats = select(Assignment.address).filter_by(task_id=task.id, round=task.settled)
    with backend.db.reading() as session:
        online = backend.signals.online(task.id)
        senders = set(session.scalars(seats.where(Assignment.update.is_not(None))))
        previous = session.get(Round, (task.id, task.settled))
        if previous is not None and time() - (previous.settled_at or 0) < _LOOK_AGAIN_SECONDS:
            online |= senders
        rows = session.execute(members).all()
    unresponsive = {who for who, is_unresponsive in rows if is_unresponsive}
    if unresponsive & senders:
        note_responsive(backend, task.id, unresponsive & senders)
    return sorted(online.intersection(who for who, _ in rows)), unresponsive - senders


def _wait(backend: Backend, task: Task, status: Status, note: str, until: float) -> None:
    with _unchanged(backend, task) as (_, current):
        if current is not None:
            current.status, current.note, current.due_at = status, note, until


@contextmanager
def _unchanged(backend: Backend, task: Task) -> Iterator[tuple[Session, Task | None]]:
    """A transaction, with the task's row unless the operator or another worker came first."""
    with backend.db.writing() as session:
        current = session.get_one(Task, task.id, with_for_update=True)
        same = (current.status, current.settled) == (task.status, task.settled)
        opened = session.get(Round, (task.id, task.settled + 1))
        yield session, current if same and opened is None else None
