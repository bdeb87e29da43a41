"""Putting a reported round on IPFS and the chain, and into the index. Safe to repeat."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from time import time

from sqlalchemy import update

from fedsense.api import Status
from fedsense.round.report import Report
from fedsense.rules.integers import ONE
from fedsense.stopwatch import Stopwatch
from fedsense_chain.conversions import settlement_for
from fedsense_chain.relayer import Settled
from fedsense_platform.backend import Backend
from fedsense_platform.db.journal import note_block
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.tasks.completion import describe_end, stops_early

log = logging.getLogger(__name__)


def record_report(
    backend: Backend, report: Report, others: Mapping[str, bytes], watch: Stopwatch
) -> None:
    """Fixes a closed round's report, with the objects that it names. The first one stands."""
    stopping = backend.spec(report.task).settings.stopping
    with backend.db.writing() as session:
        task = session.get_one(Task, report.task, with_for_update=True)
        current = session.get_one(Round, (report.task, report.round))
        if current.phase != (Phase.CLOSED if report.failure is None else Phase.FAILED):
            return
        backend.objects.keep_named(session, others)
        current.report = backend.objects.keep(session, report.to_bytes())
        current.phase, current.stages = Phase.REPORTED, watch.seconds
        task.failure = None
        completed = task.completed + (not report.outcome.decision.void)
        done = completed >= task.rounds or stops_early(session, stopping, report)
        current.last = task.status == Status.STOPPING or done


def settle(backend: Backend, current: Round) -> None:
    assert current.report is not None
    watch = Stopwatch(current.opened_at, current.stages)
    watch.lap("record")
    report = backend.report(current.report)
    with ThreadPoolExecutor(1) as meanwhile:
        sent = meanwhile.submit(backend.objects.send, _objects_of(backend, report, current.report))
        settlement = settlement_for(report, current.report, last=current.last)
        relayer = backend.relayer()
        sent.result()
    watch.lap("ipfs")
    settled = relayer.settle(settlement)
    if current.last:
        relayer.refund(report.task)
    _index(backend, report, settled, watch)


def pin_if_reported(backend: Backend, task_id: int, number: int) -> None:
    """For a round that `settle` will not finish, whose copies would otherwise stay for good."""
    with backend.db.reading() as session:
        current = session.get(Round, (task_id, number))
    if current is not None and current.phase == Phase.REPORTED and current.report:
        backend.objects.pin(_objects_of(backend, backend.report(current.report), current.report))


def describe_settlement(current: Round, report: Report | None, settled: Settled) -> None:
    """Fills in a settled round's row. A report that is lost leaves out what only it says."""
    event = settled.event
    current.phase, current.paid = Phase.SETTLED, event.paid
    current.model, current.void = event.outcome.model, event.outcome.void
    current.gas_used, current.transactions = settled.gas_used, settled.transactions
    if report is not None:
        outcome = report.outcome
        current.accepted = sum(len(it.members) for it in outcome.decision.verdicts if it.accepted)
        current.score = None if outcome.score is None else outcome.score / ONE


def _objects_of(backend: Backend, report: Report, cid: str) -> set[str]:
    updates = backend.methods(report.task).intake.objects(report.uploads)
    return set(filter(None, [cid, report.outcome.model, report.sealed_histories, *updates]))


def _index(backend: Backend, report: Report, settled: Settled, watch: Stopwatch) -> None:
    event, outcome = backend.confirmed(settled.event), report.outcome
    stopping = backend.spec(report.task).settings.stopping
    place = {"task_id": report.task, "round": report.round}
    seats = [
        place
        | {
            "address": (who := receipt.submission.author),
            "reason": verdict.reason_for(who),
            "pay": pay,
        }
        for receipt, verdict, pay in report.lines()
    ]
    with backend.db.writing() as session:
        task = session.get_one(Task, report.task, with_for_update=True)
        current = session.get_one(Round, (report.task, report.round))
        if current.phase == Phase.SETTLED:
            return
        describe_settlement(current, report, settled)
        current.report = event.outcome.report
        watch.lap("chain")
        current.settled_at, current.stages = time(), watch.seconds
        if seats:
            session.execute(update(Assignment), seats)
        task.settled, task.completed = report.round, task.completed + (not current.void)
        task.model, task.model_root = outcome.model, outcome.model_root
        task.head, task.note, task.due_at = event.outcome.report, "", 0.0
        if current.last:
            describe_end(session, stopping, task)
        elif current.void and task.status == Status.RUNNING:
            task.status, task.note = Status.STALLED, f"round {report.round} was void"
        session.execute(note_block(event.block, event.block_hash))
        backend.objects.note_pinned(session, _objects_of(backend, report, task.head))
    counts = {"updates": current.receipts, "accepted": current.accepted, "gas": current.gas_used}
    log.info("round settled", extra={"task": report.task, "round": report.round, **counts})
