"""What an operator can do to a task's rounds: pause, resume, stop them, or pay for more."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError, TooLateError
from fedsense.privacy.terms import refuse_more_rounds
from fedsense.spec.settings import MOST_ROUNDS
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, ReceiptRecall, Task
from fedsense_platform.rounds.phases.open import close
from fedsense_platform.tasks.funds import funded


def pause(backend: Backend, task_id: int) -> Task:
    with _changing(backend, task_id) as (_, task):
        _set_status(task, TaskStatus.PAUSED)
    return task


def resume(backend: Backend, task_id: int) -> Task:
    """Ends a pause. On a task that is not paused, it stops waiting for answers to a recall."""
    is_recalling = backend.task(task_id).recall is not None
    with _changing(backend, task_id, while_stopping=is_recalling) as (_, task):
        if task.status == TaskStatus.PAUSED:
            task.status = TaskStatus.RUNNING if task.settled else TaskStatus.WAITING
        elif task.recall:
            task.recall = ReceiptRecall.WAIVED
    return task


def stop(backend: Backend, task_id: int) -> Task:
    if (task := backend.task(task_id)).status == TaskStatus.STOPPING:
        return task
    with _changing(backend, task_id) as (session, task):
        _set_status(task, TaskStatus.STOPPING)
        current = task.current_round(session)
        if current is not None and current.phase == Phase.OPEN:
            close(session, current)
    return task


def top_up(backend: Backend, task_id: int, rounds: int) -> Task:
    refuse_more_rounds(backend.spec(backend.task(task_id).id).settings)
    # Under the task's lock, so that no round is marked as the last in the meantime.
    with backend.signals.lock(f"task:{task_id}"):
        with _changing(backend, task_id) as (session, task):
            current = task.current_round(session)
            if current is not None and current.last:
                raise TooLateError(f"task {task_id} is settling its last round")
            task.is_topping_up = True
        state = backend.ledger.task(task_id)
        if (total := state.rounds + rounds) > MOST_ROUNDS:
            raise BadInputError(
                f"a task has at most {MOST_ROUNDS:,} rounds, and this would make {total:,}"
            )
        with funded(backend, task.operator_address, rounds * state.reward) as (relayer, signer):
            relayer.top_up(signer, task_id, total)
        return _set_rounds(backend, task_id, total)


def finish_top_up(backend: Backend, task: Task) -> None:
    """A crash may have cut a top-up short. The chain knows whether it was paid for."""
    if (total := backend.ledger.task(task.id).rounds) > task.rounds or task.is_topping_up:
        _set_rounds(backend, task.id, total)


def _set_rounds(backend: Backend, task_id: int, total: int) -> Task:
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        task.rounds, task.is_topping_up = max(task.rounds, total), False
    return task


def _set_status(task: Task, status: TaskStatus) -> None:
    """Clears the task's note, unless it explains a failure or a recall."""
    task.status, task.note = status, task.note if task.failure or task.recall else ""


@contextmanager
def _changing(
    backend: Backend, task_id: int, *, while_stopping: bool = False
) -> Iterator[tuple[Session, Task]]:
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.status.is_over or (task.status == TaskStatus.STOPPING and not while_stopping):
            raise TooLateError(f"task {task_id} is {task.status}")
        task.due_at = 0.0
        yield session, task
    backend.signals.announce(task_id)
    backend.signals.queue_advance(task_id)
