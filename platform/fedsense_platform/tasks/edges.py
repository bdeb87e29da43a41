"""A task's edges: naming them, their sessions, who sends to which, and what each must know."""

from time import time

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from fedsense.api import Granted
from fedsense.errors import BadInputError, ForbiddenError, NotFoundError, TooLateError
from fedsense.round.edge_reports import EdgeReport
from fedsense.topologies.edges.judge import MOST_EDGES
from fedsense.topologies.edges.messages import EdgeInfo, EdgeSession, EdgeStatus, Start
from fedsense.topologies.edges.uploads import EdgeUploads
from fedsense.wire.messages import Receipt
from fedsense_auditor.keys import AuditorId
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import token_hash
from fedsense_platform.db.tables import (
    IS_ASSIGNMENTS_MEMBER,
    Assignment,
    Edge,
    Member,
    Phase,
    Round,
    Task,
)
from fedsense_platform.tasks import auditors


def edge_uploads(backend: Backend, task_id: int) -> EdgeUploads:
    protocol = backend.methods(task_id).uploads
    if not isinstance(protocol, EdgeUploads):
        raise BadInputError(f'task {task_id} has no edges: that takes topology = "edge"')
    return protocol


def name_edge(backend: Backend, task_id: int, edge_id: str) -> Granted:
    """It gets the task's key as a named auditor does, on the chain. Safe to repeat."""
    edge_uploads(backend, task_id)
    try:
        address = AuditorId.from_text(edge_id).address
    except BadInputError:
        raise BadInputError("an edge's id is what `fedsense edge` printed: 0x…:…") from None
    others = select(func.count()).where(Edge.task_id == task_id, Edge.address != address)
    with backend.db.reading() as session:
        if (session.scalar(others) or 0) >= MOST_EDGES:
            raise BadInputError(f"a task has at most {MOST_EDGES} edges")
    granted = auditors.grant(backend, task_id, edge_id)
    with backend.db.writing() as session:
        session.merge(Edge(task_id=task_id, address=granted.auditor, is_dismissed=False))
    return granted


def dismiss(backend: Backend, task_id: int, address: str) -> None:
    """It can send nothing more, until it is named again. It still holds the task's key."""
    with backend.db.writing() as session:
        _named(session, task_id, address).is_dismissed = True


def open_session(backend: Backend, task_id: int, request: EdgeSession) -> None:
    address = request.signer(backend.domain, task_id) or "this key"
    with backend.db.writing() as session:
        edge = session.get(Edge, (task_id, address))
        if edge is None or edge.is_dismissed:
            raise ForbiddenError(
                f"{address} is no edge of task {task_id}: its operator names one with "
                "`fedsense task edge`, or on the dashboard"
            )
        edge.url, edge.session_hash = request.url, request.session_hash


def edge_with_token(backend: Backend, task_id: int, token: str) -> str:
    own = select(Edge.address).filter_by(task_id=task_id, session_hash=token_hash(token))
    with backend.db.reading() as session:
        address = session.scalar(own.filter_by(is_dismissed=False))
    if address is None:
        raise ForbiddenError(f"this edge's session of task {task_id} has ended")
    return address


def all_edges(backend: Backend, task_id: int) -> list[Edge]:
    with backend.db.reading() as session:
        return list(session.scalars(select(Edge).filter_by(task_id=task_id).order_by(Edge.address)))


def edges_at_work(backend: Backend, task_id: int) -> list[EdgeInfo]:
    if backend.task(task_id).status.is_over:
        raise TooLateError(f"task {task_id} is over")
    started = (edge for edge in all_edges(backend, task_id) if not edge.is_dismissed)
    return [EdgeInfo(address=edge.address, url=edge.url) for edge in started if edge.url]


def attach(backend: Backend, task_id: int, member: str, edge: str) -> None:
    with backend.db.writing() as session:
        _named(session, task_id, edge)
        own = update(Member).filter_by(task_id=task_id, address=member)
        # An agent attaches again whenever an edge has found its update too late.
        session.execute(own.values(edge=edge, is_unresponsive=False))


def receipt_of(backend: Backend, task_id: int, number: int, member: str) -> Receipt | None:
    with backend.db.reading() as session:
        assignment = session.get(Assignment, (task_id, number, member))
    return Receipt.parse(assignment.receipt) if assignment and assignment.receipt else None


def status_for(backend: Backend, task_id: int, edge: str) -> EdgeStatus:
    with backend.db.reading() as session:
        task = session.get_one(Task, task_id)
        current = task.current_round(session)
        opened = current.number if current else task.settled
        known = EdgeStatus(status=task.status, opened=opened, settled=task.settled)
        if current is None or current.phase != Phase.OPEN or task.status.is_over:
            return known
        assignments = session.execute(
            select(Assignment.address, Assignment.passed, Assignment.receipt, Member.edge)
            .join(Member, IS_ASSIGNMENTS_MEMBER)
            .where(Member.removed_at.is_(None) | Assignment.receipt.is_not(None))
            .where(Assignment.task_id == task_id, Assignment.round == opened)
        ).all()
        sent = sent_in(session.get_one(Edge, (task_id, edge)), opened)
    own = set(sent.authors if sent else ())
    unsent = [each for each in assignments if each.receipt is None]
    details = {
        "seconds_left": max(current.deadline_at - time(), 0),
        "seated": tuple(each.address for each in unsent),
        "room": backend.methods(task_id).places - current.receipts,
        "awaited": tuple(it.address for it in unsent if it.edge == edge and not it.passed),
        "receipts": tuple(
            Receipt.parse(it.receipt) for it in assignments if it.address in own and it.receipt
        ),
    }
    return known.model_copy(update=details)


def start(backend: Backend, task_id: int, edge: str) -> Start:
    with backend.db.reading() as session:
        task, latest = session.get_one(Task, task_id), session.get_one(Edge, (task_id, edge)).report
        private_state = None
        if latest is not None:
            sent = EdgeReport.parse(latest)
            has_counted = (
                sent.round <= task.settled
                and not session.get_one(Round, (task_id, sent.round)).void
            )
            private_state = sent.histories if has_counted else sent.histories_before
    return Start(
        round=task.settled + 1,
        model=task.model,
        model_root=task.model_root,
        tallies=backend.public_state(task),
        histories=private_state,
    )


def round_edges(backend: Backend, task_id: int, number: int) -> list[EdgeReport]:
    """As the report has them. A task without edges has none."""
    return list(filter(None, (sent_in(edge, number) for edge in all_edges(backend, task_id))))


def sent_in(edge: Edge, number: int) -> EdgeReport | None:
    report = EdgeReport.parse(edge.report) if edge.report else None
    return report if report and report.round == number else None


def _named(session: Session, task_id: int, address: str) -> Edge:
    edge = session.get(Edge, (task_id, address)) if address.isalnum() else None
    if edge is None:
        raise NotFoundError(f"task {task_id} has no such edge")
    return edge
