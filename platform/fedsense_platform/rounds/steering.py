"""What an operator can do to a task once it is published."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from fedsense.api import Status
from fedsense.errors import TooLateError
from fedsense.privacy.terms import refuse_more_rounds
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds.ending import rules_have_failed
from fedsense_platform.rounds.funding import funded


def pause(backend: Backend, task_id: int) -> Task:
    with _steered(backend, task_id) as (_, task):
        task.status, task.note = Status.PAUSED, ""
    return task


def resume(backend: Backend, task_id: int) -> Task:
    with _steered(backend, task_id) as (_, task):
        if task.status == Status.PAUSED:
            task.status = Status.RUNNING if task.settled else Status.WAITING
    return task


def stop(backend: Backend, task_id: int) -> Task:
    if (task := backend.task(task_id)).status == Status.STOPPING:
        return task
    with _steered(backend, task_id) as (session, task):
        task.status, task.note = Status.STOPPING, task.note if rules_have_failed(task) else ""
        current = session.get(Round, (task_id, task.settled + 1))
        if current is not None and current.phase == Phase.OPEN:
            current.phase = Phase.CLOSED
    return task


def top_up(backend: Backend, task_id: int, rounds: int) -> Task:
    refuse_more_rounds(backend.spec(backend.task(task_id).id).settings)
    # Under the task's lock, so that no round is marked as the last in the meantime.
    with backend.signals.lock(f"task:{task_id}"):
        with _steered(backend, task_id) as (session, task):
            current = session.get(Round, (task_id, task.settled + 1))
            if current is not None and current.last:
                raise TooLateError(f"task {task_id} is settling its last round")
        state = backend.ledger.task(task_id)
        with funded(backend, task.operator_address, rounds * state.reward) as (relayer, signer):
            relayer.top_up(signer, task_id, state.rounds + rounds)
        with backend.db.writing() as session:
            task = session.get_one(Task, task_id, with_for_update=True)
            task.rounds = state.rounds + rounds
    return task


@contextmanager
def _steered(backend: Backend, task_id: int) -> Iterator[tuple[Session, Task]]:
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.status.is_over or task.status == Status.STOPPING:
            raise TooLateError(f"task {task_id} is {task.status}")
        task.due_at = 0.0
        yield session, task
    backend.signals.announce(task_id)
    backend.signals.queue_advance(task_id)
