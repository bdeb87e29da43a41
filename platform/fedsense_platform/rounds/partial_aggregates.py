"""Taking in edges' partial aggregates. Receipts are signed in the transaction that stores one."""

from functools import lru_cache

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fedsense.errors import BadInputError, ForbiddenError, TooLateError
from fedsense.round.edge_reports import EdgeReport, digest_of_submissions
from fedsense.topologies.edges.messages import PartialAggregate
from fedsense.topologies.edges.validation import check_sum, check_verdicts
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import sign_receipt, submission_is_signed
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import (
    Assignment,
    Edge,
    ObjectCopy,
    Phase,
    Round,
    StoredObject,
    Task,
)
from fedsense_platform.rounds.phases.open import close
from fedsense_platform.tasks import edges
from fedsense_platform.tasks.members import removed_members


def receive(backend: Backend, aggregate: PartialAggregate, sealed_sum: bytes) -> list[Receipt]:
    """An edge may send again with more people, such as those who moved to it, but never fewer."""
    report = aggregate.report
    _validate(backend, aggregate, sealed_sum)
    with backend.db.writing() as session:
        task = session.get_one(Task, report.task, with_for_update=True)
        current = session.get(Round, (report.task, report.round))
        if current is None or current.phase != Phase.OPEN or task.status.is_over:
            raise TooLateError(f"round {report.round} is not open")
        edge = session.get_one(Edge, (report.task, report.edge))
        earlier = edges.sent_in(edge, report.round)
        of_round = select(Assignment).filter_by(task_id=report.task, round=report.round)
        assignments = {assignment.address: assignment for assignment in session.scalars(of_round)}
        _expect_members(session, aggregate, assignments)
        receipts = _receipts(backend, aggregate, current, assignments, earlier)
        if earlier is not None and earlier.sum != report.sum:
            for table in (ObjectCopy, StoredObject):
                session.execute(delete(table).filter_by(cid=earlier.sum))
        backend.objects.keep_named(session, {report.sum: sealed_sum})
        edge.report = report.to_bytes()
        if current.receipts == backend.methods(report.task).places:
            current.awaited = 0
        if not current.awaited:
            close(session, current)
    if not current.awaited:
        backend.signals.queue_advance(report.task)
    return receipts


def take_over(backend: Backend, task_id: int, number: int, edge: str, content: bytes) -> None:
    """Keeps one of the originals of an edge that is retiring, so that audits still find it."""
    cid = cid_of(content)
    if cid not in _kept_by(backend, task_id, number, edge):
        raise ForbiddenError(f"round {number} names no {cid} that this edge keeps")
    with backend.db.writing() as session:
        backend.objects.keep_named(session, {cid: content}, is_update=True)
    backend.objects.pin([cid])


def _validate(backend: Backend, aggregate: PartialAggregate, sealed_sum: bytes) -> None:
    """All that can be checked without the originals, so that no edge can spoil the report."""
    report, protocol = aggregate.report, edges.edge_uploads(backend, aggregate.report.task)
    start = edges.start(backend, report.task, report.edge)
    if report.round != start.round:
        raise TooLateError(f"round {report.round} is not open")
    is_whole = report.sum == cid_of(sealed_sum) and len(aggregate.timings) == len(
        aggregate.submissions
    )
    is_signed = report.judged == digest_of_submissions(aggregate.submissions)
    if not (is_whole and is_signed and report.is_signed(backend.domain)):
        raise BadInputError("the edge's report is not signed for this sum and these submissions")
    if report.histories_before not in (None, start.histories):
        raise BadInputError("the edge's filter did not go on from where it left off")
    for each in aggregate.submissions:
        signed_for = (each.task, each.round, each.base_root)
        if signed_for != (report.task, report.round, start.model_root):
            raise BadInputError(f"the update of {each.author} is for another round or model")
        if not submission_is_signed(backend.domain, each):
            raise BadInputError(f"the update credited to {each.author} is not signed by that key")
    check_verdicts(backend.methods(report.task), start.tallies, aggregate)
    check_sum(protocol.open_sum(report, sealed_sum, backend.task_key(backend.task(report.task))))


def _expect_members(
    session: Session, aggregate: PartialAggregate, assignments: dict[str, Assignment]
) -> None:
    """The edge then asks who is still selected, and sends again without the rest."""
    gone = removed_members(session, aggregate.report.task)
    for who in gone.intersection(aggregate.report.authors, assignments):
        if assignments[who].receipt is None:
            raise TooLateError(f"{who} was removed from the task")


def _receipts(
    backend: Backend,
    aggregate: PartialAggregate,
    current: Round,
    assignments: dict[str, Assignment],
    earlier: EdgeReport | None,
) -> list[Receipt]:
    own, receipts = set(earlier.authors if earlier else ()), []
    if not own <= set(aggregate.report.authors):
        raise TooLateError(
            "the partial aggregate leaves out updates that this edge has receipts for"
        )
    for submission, timing in zip(aggregate.submissions, aggregate.timings, strict=True):
        if (assignment := assignments.get(submission.author)) is None:
            raise ForbiddenError(f"round {current.number} did not select {submission.author}")
        if assignment.receipt is None:
            given = sign_receipt(backend.coordinator, backend.domain, submission, current.receipts)
            assignment.receipt, assignment.update = given.to_bytes(), submission.update
            assignment.train_ms, assignment.upload_ms = timing.train_ms, timing.upload_ms
            current.receipts += 1
            current.awaited -= not assignment.passed
        else:
            given = Receipt.parse(assignment.receipt)
            if submission.author not in own or given.submission != submission:
                raise TooLateError(f"{submission.author} has a receipt already, by another way")
        receipts.append(given)
    if current.receipts > backend.methods(current.task_id).places:
        raise TooLateError(f"round {current.number} has no places left for so many")
    return receipts


@lru_cache(maxsize=8)
def _kept_by(backend: Backend, task_id: int, number: int, edge: str) -> frozenset[str]:
    with backend.db.reading() as session:
        settled = session.get(Round, (task_id, number))
    if settled is None or settled.report is None:
        raise TooLateError(f"round {number} is not settled")
    report = backend.report(settled.report)
    return frozenset(
        cid for it in report.edges if it.edge == edge for cid in it.kept(report.receipts)
    )
