"""What IPFS has lost of the objects that a task still needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select

from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment, ObjectCopy, Phase, Round, StoredObject, Task


class Loss(NamedTuple):
    cid: str
    subject: str
    # Otherwise only an audit or a challenge would miss it.
    stops_the_task: bool
    # Whether the database can put it back.
    has_copy: bool


def find_losses(backend: Backend, tasks: Sequence[Task]) -> Iterator[tuple[Task, list[Loss]]]:
    """Takes all the tasks at once, because IPFS lists every block that it has to answer."""
    needed = {it: {} if it.status.is_over else dict(_to_go_on(backend, it)) for it in tasks}
    wanted = {it: dict(_to_be_audited(backend, it)) | needed[it] for it in tasks}
    missing = backend.ipfs.missing(set().union(*wanted.values())) if tasks else set()
    copies = select(ObjectCopy.cid, StoredObject.pinned_at).join(StoredObject)
    with backend.db.reading() as session:
        pinned_at = dict(session.execute(copies).all())
    for task in tasks:
        # A round's objects go to IPFS only once it has closed.
        unsent = {cid for cid, at in pinned_at.items() if at is None and cid != task.spec}
        losses = [
            Loss(cid, subject, cid in needed[task], cid in pinned_at)
            for cid, subject in wanted[task].items()
            if cid in missing and cid not in unsent
        ]
        yield task, losses


def _to_go_on(backend: Backend, task: Task) -> Iterator[tuple[str, str]]:
    yield task.head, f"the report of round {task.settled}"
    yield task.spec, "its spec"
    yield task.model, "its latest model"
    with suppress(UnavailableError):
        spec = backend.spec(task.id)
        for cid, subject in ((spec.reference, "reference data"), (spec.shared, "shared examples")):
            if cid:
                yield cid, f"its {subject}"
        if (report := backend.latest_report(task)) and report.sealed_histories:
            yield report.sealed_histories, f"the private state of round {task.settled}"
    for cid, number in _updates(backend, task):
        if number > task.settled:
            yield cid, f"an update of round {number}"


def _to_be_audited(backend: Backend, task: Task) -> Iterator[tuple[str, str]]:
    settled = select(Round.number, Round.report, Round.model)
    with backend.db.reading() as session:
        rounds = session.execute(settled.filter_by(task_id=task.id, phase=Phase.SETTLED)).all()
    for number, report, model in rounds:
        yield str(report), f"the report of round {number}"
        yield str(model), f"the model of round {number}"
    for cid, number in _updates(backend, task):
        yield cid, f"an update of round {number}"


def _updates(backend: Backend, task: Task) -> list[tuple[str, int]]:
    """Without those that an edge keeps, or that retention has dropped."""
    listed = select(StoredObject.cid, Assignment.round).join(
        Assignment, Assignment.update == StoredObject.cid
    )
    with backend.db.reading() as session:
        return list(session.execute(listed.where(Assignment.task_id == task.id)))
