"""SETTLED: the chain has recorded the round. The index follows it, and the next round waits."""

import logging
from collections.abc import Collection
from time import time

from sqlalchemy import update

from fedsense.api import TaskStatus
from fedsense.round.report import Report
from fedsense.rules.integers import ONE
from fedsense.stopwatch import Stopwatch
from fedsense_chain.relayer import Settled
from fedsense_platform.backend import Backend
from fedsense_platform.db.journal import note_block
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.tasks.completion import describe_end

log = logging.getLogger(__name__)


def mark_settled(
    backend: Backend,
    report: Report,
    settled: Settled,
    pinned: Collection[str],
    stopwatch: Stopwatch,
) -> None:
    event, outcome = backend.confirmed(settled.event), report.outcome
    stopping = backend.spec(report.task).settings.stopping
    of_round = {"task_id": report.task, "round": report.round}
    assignments = [
        of_round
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
        stopwatch.lap("chain")
        current.settled_at, current.stages = time(), stopwatch.seconds
        if assignments:
            session.execute(update(Assignment), assignments)
        task.settled, task.completed = report.round, task.completed + (not current.void)
        task.model, task.model_root = outcome.model, outcome.model_root
        task.head, task.note, task.due_at = event.outcome.report, "", 0.0
        if current.last:
            describe_end(session, stopping, task)
        elif current.void and task.status == TaskStatus.RUNNING:
            task.status, task.note = TaskStatus.STALLED, f"round {report.round} was void"
        session.execute(note_block(event.block, event.block_hash))
        backend.objects.note_pinned(session, pinned)
    counts = {"updates": current.receipts, "accepted": current.accepted, "gas": current.gas_used}
    log.info("round settled", extra={"task": report.task, "round": report.round, **counts})


def describe_settlement(current: Round, report: Report | None, settled: Settled) -> None:
    """Fills in a settled round's row. If its report is lost, it gets no verdicts or score."""
    event = settled.event
    current.phase, current.paid = Phase.SETTLED, event.paid
    current.model, current.void = event.outcome.model, event.outcome.void
    current.gas_used, current.transactions = settled.gas_used, settled.transactions
    if report is not None:
        outcome = report.outcome
        current.accepted = sum(len(it.members) for it in outcome.decision.verdicts if it.accepted)
        current.score = None if outcome.score is None else outcome.score / ONE
