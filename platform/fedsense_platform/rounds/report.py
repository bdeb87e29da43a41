"""What came in for a round, and the report that records it together with the outcome."""

from collections.abc import Mapping

from sqlalchemy import select

from fedsense.api import TaskStatus
from fedsense.round.report import Outcome, Report, Uploads
from fedsense.rules.participation import Timing
from fedsense.rules.reputation import Roster
from fedsense.stopwatch import Stopwatch
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, Phase, Round, Task
from fedsense_platform.rounds.mask_groups import round_groups
from fedsense_platform.tasks.completion import stops_early
from fedsense_platform.tasks.edges import round_edges
from fedsense_platform.tasks.members import removed_in


class ClosedRound:
    def __init__(self, backend: Backend, task: Task) -> None:
        self._backend, self._previous, number = backend, task.head, task.settled + 1
        its_round = select(Round.opened_at, Round.stages, Round.roster).filter_by(number=number)
        its_assignments = select(
            Assignment.address, Assignment.receipt, Assignment.train_ms, Assignment.upload_ms
        )
        with backend.db.engine.connect() as connection:
            current = connection.execute(its_round.filter_by(task_id=task.id)).one()
            self.stopwatch = Stopwatch(current.opened_at, current.stages)
            self.stopwatch.lap("collect")
            assignments = connection.execute(
                its_assignments.filter_by(task_id=task.id, round=number)
            ).all()
        self.roster = Roster.parse(current.roster)
        self.selected = tuple(sorted(assignment.address for assignment in assignments))
        receipts = (
            Receipt.parse(assignment.receipt) for assignment in assignments if assignment.receipt
        )
        self._receipts = tuple(sorted(receipts, key=lambda receipt: receipt.number))
        timings = {
            who: Timing(train_ms=train_ms, upload_ms=upload_ms)
            for who, receipt, train_ms, upload_ms in assignments
            if receipt
        }
        self.timings = backend.methods(task.id).public_timings(timings)
        # Every report has fields for mask groups and for edges, which most tasks leave empty.
        self.uploads = Uploads(
            task.id,
            number,
            [receipt.submission for receipt in self._receipts],
            round_groups(backend, task.id, number),
            round_edges(backend, task.id, number),
        )

    def record(
        self,
        outcome: Outcome,
        model: bytes | None = None,
        sealed_private: bytes | None = None,
        failure: str | None = None,
    ) -> None:
        report = Report(
            task=self.uploads.task,
            round=self.uploads.round,
            previous=self._previous,
            roster=self.roster,
            selected=self.selected,
            receipts=self._receipts,
            timings=self.timings,
            groups=tuple(self.uploads.groups),
            edges=tuple(self.uploads.edges),
            outcome=outcome,
            sealed_histories=cid_of(sealed_private) if sealed_private else None,
            failure=failure,
        )
        named = ((outcome.model, model), (report.sealed_histories, sealed_private))
        _record_report(
            self._backend, report, {cid: it for cid, it in named if cid and it}, self.stopwatch
        )


def _record_report(
    backend: Backend, report: Report, others: Mapping[str, bytes], stopwatch: Stopwatch
) -> None:
    """Moves the round to REPORTED. If two workers both judged it, the first report stands."""
    stopping = backend.spec(report.task).settings.stopping
    with backend.db.writing() as session:
        task = session.get_one(Task, report.task, with_for_update=True)
        current = session.get_one(Round, (report.task, report.round))
        if current.phase != (Phase.CLOSED if report.failure is None else Phase.FAILED):
            return
        # With the task's row locked, so that each removal is in exactly one report.
        report = report.with_removed(removed_in(session, report.task, report.round))
        backend.objects.keep_named(session, others)
        current.report = backend.objects.keep(session, report.to_bytes())
        current.phase, current.stages = Phase.REPORTED, stopwatch.seconds
        task.failure = None
        completed = task.completed + (not report.outcome.decision.void)
        done = completed >= task.rounds or stops_early(session, stopping, report)
        current.last = task.status == TaskStatus.STOPPING or done
