"""Moving a task on as far as it can go. Every step may run twice, or be cut short by a crash."""

import logging
from contextlib import suppress
from time import time

from redis import RedisError
from sqlalchemy import update

from fedsense.api import Status
from fedsense.errors import FedsenseError
from fedsense_chain.errors import ConflictError, RevertError
from fedsense_platform.backend import Backend, RewoundError
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.recovery import recall
from fedsense_platform.rounds import inbox
from fedsense_platform.rounds.phases import reported, waiting
from fedsense_platform.rounds.phases.failed import record_unjudged, try_round
from fedsense_platform.signals import BusyError
from fedsense_platform.tasks import actions, disputes, refunds

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_RETRY_AFTER_FAULT_SECONDS = 10


def advance(backend: Backend, task_id: int) -> None:
    backend.signals.unqueue_advance(task_id)
    with suppress(BusyError), backend.signals.lock(f"task:{task_id}", wait=0.5):
        try:
            while take_step(backend, task_id):
                pass
        except FedsenseError as error:
            log.warning("task %d cannot go on yet: %s", task_id, error)
            _put_off(backend, task_id, str(_root_cause(backend, error)), _RETRY_SECONDS)
        except RedisError:
            _put_off(backend, task_id, "a worker cannot reach its queue", _RETRY_SECONDS)
        except Exception:
            note = "a worker failed on this task, and will try again: see its log"
            _put_off(backend, task_id, note, _RETRY_AFTER_FAULT_SECONDS)
            raise
    backend.signals.announce(task_id)


def take_step(backend: Backend, task_id: int) -> bool:
    """Whether there may be another to take at once."""
    task = backend.task(task_id)
    with backend.db.reading() as session:
        current = session.get(Round, (task_id, task.settled + 1))
    if task.status.is_over:
        refunds.refund_when_due(backend, task)
        return False
    if task.is_topping_up or _may_be_last(task, current):
        task = actions.finish_top_up(backend, task_id)
    if task.recall:
        return recall.take_step(backend, task, current)
    if current is None:
        return _between_rounds(backend, task)
    match current.phase:
        case Phase.OPEN:
            return inbox.close_if_due(backend, task_id)
        case Phase.CLOSED:
            return try_round(backend, task, current)
        case Phase.FAILED:
            record_unjudged(backend, task)
        case Phase.REPORTED:
            _settle(backend, task, current)
    return True


def _may_be_last(task: Task, current: Round | None) -> bool:
    """A top-up may have been mined after its sender had died, or given up."""
    is_closed = current is not None and current.phase == Phase.CLOSED
    return is_closed and task.completed + 1 >= task.rounds


def _between_rounds(backend: Backend, task: Task) -> bool:
    if task.status == Status.STOPPING:
        waiting.open_empty_round(backend, task)
        return True
    if task.status == Status.PAUSED:
        with backend.db.writing() as session:
            still_paused = update(Task).filter_by(id=task.id, status=Status.PAUSED)
            session.execute(still_paused.values(due_at=None))
    else:
        waiting.open_round(backend, task)
    return False


def _settle(backend: Backend, task: Task, current: Round) -> None:
    try:
        reported.settle(backend, current)
    except (ConflictError, RevertError):
        if task.status == Status.STOPPING:
            # If the contract never takes this round, notice is the only way to the escrow.
            refunds.free_funds(backend, task)
        if not disputes.note_halt(backend, task.id):
            raise


def _root_cause(backend: Backend, error: FedsenseError) -> FedsenseError:
    """A chain that has lost blocks fails any read of them. Finding that starts the resend."""
    if not isinstance(error, RewoundError):
        try:
            backend.expect_whole_chain()
        except RewoundError as rewound:
            return rewound
        except FedsenseError:
            pass
    return error


def _put_off(backend: Backend, task_id: int, note: str, seconds: float) -> None:
    with backend.db.writing() as session:
        session.execute(
            update(Task).filter_by(id=task_id).values(note=note, due_at=time() + seconds)
        )
