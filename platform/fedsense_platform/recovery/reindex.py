"""Writing the index anew from the chain and IPFS, which are the record."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from time import time

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from fedsense.errors import NotFoundError
from fedsense.limits import LIMITS
from fedsense.round.report import Report
from fedsense.round.select import LINKS
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Timing
from fedsense.rules.reputation import Roster, standings
from fedsense.spec.published import Spec
from fedsense.spec.settings import Stopping
from fedsense_chain.errors import UnavailableError
from fedsense_chain.events import RoundSettled, SettledRound
from fedsense_chain.records import TaskState
from fedsense_chain.relayer import Settled
from fedsense_platform.backend import Backend
from fedsense_platform.db.journal import note_block
from fedsense_platform.db.tables import (
    Assignment,
    Member,
    Phase,
    Publication,
    Removal,
    Round,
    StoredObject,
    Task,
)
from fedsense_platform.recovery import recall
from fedsense_platform.recovery.resend import resend_lost
from fedsense_platform.rounds.phases.reported import note_halt, pin_if_reported
from fedsense_platform.rounds.phases.settled import describe_settlement
from fedsense_platform.tasks.completion import describe_end
from fedsense_platform.tasks.members import removed_in, removed_members
from fedsense_platform.tasks.publication import adopt_forgotten, adopt_interrupted

log = logging.getLogger(__name__)


@dataclass
class ReindexResult:
    tasks: int = 0
    rounds: int = 0
    problems: list[str] = field(default_factory=list)


def catch_up(backend: Backend) -> None:
    """Index the rounds that the chain holds and the database lacks, as after a restore.

    Otherwise the platform would open such a round again, and give receipts that it cannot honour.
    """
    mend_chain(backend)
    rebuilt, known = ReindexResult(), _tasks(backend)
    behind = {task.id for task in _recall_lagging(backend)}
    _adopt_forgotten(backend, rebuilt, after=known[-1].id if known else 0)
    for task in _tasks(backend):
        if task.id in behind or task.recall:
            _list_publication(backend, task.spec)
            _Rebuilder(backend, task.id, rebuilt).run(first=task.settled + 1)
    for problem in rebuilt.problems:
        log.error("%s", problem)


def mend_chain(backend: Backend) -> None:
    """Sends the chain any blocks that it has lost, and indexes their rounds where they now are."""
    if not resend_lost(backend):
        return
    for task in _tasks(backend):
        moved = select(Round.number, Round.transactions).filter_by(task_id=task.id)
        with backend.db.reading() as session:
            indexed = dict(session.execute(moved.filter_by(phase=Phase.SETTLED)).all())
        on_chain = {it.end.round: it.transactions for it in backend.ledger.rounds(task.id)}
        if changed := [number for number in indexed if indexed[number] != on_chain.get(number)]:
            _Rebuilder(backend, task.id, ReindexResult()).run(first=min(changed))
        published = backend.ledger.publication(task.id).transaction
        with backend.db.writing() as session:
            session.execute(update(Task).filter_by(id=task.id).values(transaction=published))


def lagging(backend: Backend) -> list[tuple[Task, bool]]:
    """Tasks that the chain has taken further, each with whether by rounds or only by a top-up."""
    behind = []
    for task_id in (each.id for each in _tasks(backend) if not each.status.is_over):
        # The chain first, so that what a worker settles meanwhile is not taken for forgotten.
        state = backend.ledger.task(task_id)
        with backend.db.reading() as session:
            current = session.get(Round, (task_id, state.round - 1))
        task = backend.task(task_id)
        in_flight = current is not None and current.phase == Phase.REPORTED
        if (by_rounds := state.round - 1 > task.settled + in_flight) or state.rounds > task.rounds:
            behind.append((task, by_rounds))
    return behind


def _recall_lagging(backend: Backend) -> list[Task]:
    """A database that lacks a task's rounds may lack its receipts too."""
    behind = lagging(backend)
    with backend.db.writing() as session:
        recall.begin(session, Task.id.in_([task.id for task, by_rounds in behind if by_rounds]))
    return [task for task, _ in behind]


def rebuild(backend: Backend) -> ReindexResult:
    """Every task and settled round. Safe while the platform runs."""
    mend_chain(backend)
    rebuilt = ReindexResult()
    _recall_lagging(backend)
    _adopt_forgotten(backend, rebuilt, after=0)
    with backend.db.reading() as session:
        specs = session.scalars(select(Publication.spec)).all()
    for spec in specs:
        _list_publication(backend, spec)
    for task in _tasks(backend):
        _Rebuilder(backend, task.id, rebuilt).run(first=1)
    backend.objects.copy_specs()
    backend.objects.send_copies()
    return rebuilt


def forgotten(backend: Backend, after: int = 0) -> dict[int, TaskState]:
    """Its tasks on the chain that the database lacks. The ledger may be other platforms' too."""
    numbers = set(range(after + 1, backend.ledger.task_count() + 1))
    unknown = sorted(numbers.difference(task.id for task in _tasks(backend)))
    states = {number: backend.ledger.task(number) for number in unknown}
    return {n: it for n, it in states.items() if it.coordinator == backend.coordinator.address}


def _adopt_forgotten(backend: Backend, rebuilt: ReindexResult, after: int) -> None:
    adopt_interrupted(backend)
    for number in forgotten(backend, after):
        try:
            adopt_forgotten(backend, backend.ledger.publication(number))
        except (NotFoundError, UnavailableError) as error:
            rebuilt.problems.append(
                f"task {number} is this platform's, but cannot go on: {error}. "
                f"`fedsense ledger refund {number}` frees its money"
            )


def _list_publication(backend: Backend, cid: str) -> None:
    with suppress(UnavailableError):  # A publication may have got no further.
        _list_object(backend, cid)
        spec = Spec.parse(backend.objects.read(cid))
        for each in filter(None, (spec.initial_model, spec.reference, spec.shared)):
            with suppress(UnavailableError):
                _list_object(backend, each)


def _list_object(backend: Backend, cid: str, *, is_update: bool = False) -> None:
    """The platform reads and serves only the objects that its database lists."""
    with backend.db.reading() as session:
        if session.get(StoredObject, cid) is not None:
            return
    size = len(backend.ipfs.get(cid, LIMITS.data_bytes))
    with backend.db.writing() as session:
        row = {"cid": cid, "size": size, "is_update": is_update}
        session.execute(backend.db.insert_if_new(StoredObject), row)


def _tasks(backend: Backend) -> list[Task]:
    with backend.db.reading() as session:
        return list(session.scalars(select(Task).order_by(Task.id)))


class _Rebuilder:
    """Each round is one transaction, and the task's row never goes back, so it may be cut short."""

    def __init__(self, backend: Backend, task_id: int, rebuilt: ReindexResult) -> None:
        self._backend, self._id, self._rebuilt = backend, task_id, rebuilt

    def run(self, first: int) -> None:
        backend, ledger = self._backend, self._backend.ledger
        with backend.signals.lock(f"task:{self._id}"):
            block = backend.confirmed_block()
            state, rounds = ledger.task(self._id, block), ledger.rounds(self._id, block)
            with backend.db.writing() as session:
                own = update(Task).filter_by(id=self._id)
                session.execute(own.values(rounds=state.rounds, due_at=0.0))
            before = self._report(rounds[first - 2]) if first > 1 else None
            for settled in rounds[first - 1 :]:
                before = self._index(settled, before)
            note_halt(backend, self._id)
        backend.signals.announce(self._id)
        self._rebuilt.tasks += 1

    def _index(self, settled: SettledRound, before: Report | None) -> Report | None:
        backend, end = self._backend, settled.end
        pin_if_reported(backend, self._id, end.round)
        report = self._report(settled)
        self._adopt(end.outcome.model, f"the model of round {end.round}")
        if report is not None and report.sealed_histories:
            self._adopt(report.sealed_histories, f"the private state of round {end.round}")
        # The chain lists each update, but only the report names what edges sent.
        for edge in report.edges if report else ():
            self._adopt(edge.sum, f"an edge's sum of round {end.round}")
            with suppress(UnavailableError):  # Unless the edge has handed them over.
                if edge.histories:
                    _list_object(backend, edge.histories)
        for entry in settled.settlement.entries:
            with suppress(UnavailableError):  # Retention may have dropped it.
                _list_object(backend, entry.submission.update, is_update=True)
        gas_used = sum(backend.ledger.gas_used(settled.transactions))
        with backend.db.writing() as session:
            task = session.get_one(Task, self._id, with_for_update=True)
            current = self._row(session, task, settled)
            if report is not None:
                public_state = before.outcome.decision.tallies if before else {}
                _index_assignments(session, current, report, public_state.get(LINKS, {}))
            # A node may have forgotten an old transaction's receipt.
            gas_used = gas_used or current.gas_used or 0
            describe_settlement(current, report, Settled(end, gas_used, settled.transactions))
            people = report.roster.evidence if report else _authors(settled)
            if task.recall and people:
                member = {"task_id": task.id, "is_from_backup": True}
                members = [member | {"address": who} for who in people]
                session.execute(backend.db.insert_if_new(Member), members)
            if report is not None:
                _index_removals(backend, session, task, current, report)
            if end.round >= task.settled:
                _move_on(session, task, end, self._stopping())
            session.execute(note_block(end.block, end.block_hash))
        self._rebuilt.rounds += 1
        return report

    def _row(self, session: Session, task: Task, settled: SettledRound) -> Round:
        """The chain does not say when a round opened, so a new row has it open as it settled."""
        end = settled.end
        # The next round waits for this moment, and a chain's clock may be ahead.
        at = min(float(end.record.settled_at), time())
        current = session.get(Round, (task.id, end.round))
        if current is None:
            nobody = Roster(block=end.block, operator=task.operator_address, evidence={})
            current = Round(task_id=task.id, number=end.round, opened_at=at, deadline_at=at)
            current.roster, current.selected = nobody.to_bytes(), end.record.count
            current.awaited = 0
            session.add(current)
        current.report, current.last = end.outcome.report, end.outcome.last
        current.receipts = end.record.count
        current.settled_at = current.settled_at or max(at, current.opened_at)
        return current

    def _report(self, settled: SettledRound) -> Report | None:
        cid, subject = settled.end.outcome.report, f"the report of round {settled.end.round}"
        if self._adopt(cid, subject):
            try:
                return Report.parse(self._backend.objects.read(cid))
            except UnavailableError:
                self._lost(cid, subject)
        return None

    def _stopping(self) -> Stopping:
        with suppress(UnavailableError):
            return self._backend.spec(self._id).settings.stopping
        return Stopping()

    def _adopt(self, cid: str, subject: str) -> bool:
        try:
            _list_object(self._backend, cid)
        except UnavailableError:
            self._lost(cid, subject)
            return False
        return True

    def _lost(self, cid: str, subject: str) -> None:
        self._rebuilt.problems.append(f"task {self._id}: IPFS lacks {subject}, {cid}")


def _authors(settled: SettledRound) -> list[str]:
    return [entry.submission.author for entry in settled.settlement.entries]


def _move_on(session: Session, task: Task, end: RoundSettled, stopping: Stopping) -> None:
    if end.round > task.settled:
        task.failure = None
        if task.recall:  # Any answers so far were about a round that is settled.
            session.execute(
                update(Member).filter_by(task_id=task.id).values(recall_answered_at=None)
            )
    task.settled, task.head = end.round, end.outcome.report
    task.model, task.model_root = end.outcome.model, end.outcome.model_root
    counted = select(func.count(Round.number)).filter_by(task_id=task.id, void=False)
    task.completed = session.scalar(counted.where(Round.number <= end.round)) or 0
    if end.outcome.last:
        describe_end(session, stopping, task)


def _index_removals(
    backend: Backend, session: Session, task: Task, current: Round, report: Report
) -> None:
    """Only what the database did not know changes a member, who may have been invited back."""
    own = update(Member).filter_by(task_id=task.id)
    since = select(Removal.address).filter_by(task_id=task.id).where(Removal.round >= report.round)
    if report.round > task.settled:
        before = removed_members(session, task.id).difference(session.scalars(since))
        # Whoever is on a roster after their removal was invited back.
        if back := before.intersection(report.roster.evidence):
            session.execute(own.where(Member.address.in_(back)).values(removed_at=None))
    if new := set(report.removed).difference(removed_in(session, task.id, report.round)):
        rows = [{"task_id": task.id, "address": who} for who in new]
        session.execute(insert(Removal), [row | {"round": report.round} for row in rows])
        forgotten = [row | {"is_from_backup": True} for row in rows]
        session.execute(backend.db.insert_if_new(Member), forgotten)
        session.execute(own.where(Member.address.in_(new)).values(removed_at=current.settled_at))


def _index_assignments(
    session: Session, current: Round, report: Report, links: MethodState
) -> None:
    of_round = {"task_id": report.task, "round": report.round}
    passed = set(session.scalars(select(Assignment.address).filter_by(**of_round, passed=True)))
    standing_of = standings(report.roster, links)
    empty = of_round | {"receipt": None, "update": None, "reason": None, "pay": 0}
    empty |= Timing().model_dump()
    assignments = {
        who: empty
        | {"address": who, "reputation": standing_of[who].fused.score, "passed": who in passed}
        for who in report.selected
    }
    for receipt, verdict, pay in report.lines():
        sent = {"receipt": receipt.to_bytes(), "update": receipt.submission.update}
        who = receipt.submission.author
        assignments[who] |= sent | {"reason": verdict.reason_for(who), "pay": pay}
        assignments[who] |= report.timings.get(who, Timing()).model_dump()
    session.execute(delete(Assignment).filter_by(**of_round))
    if assignments:
        session.execute(insert(Assignment), list(assignments.values()))
    current.roster, current.selected = report.roster.to_bytes(), len(assignments)
