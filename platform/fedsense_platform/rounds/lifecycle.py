"""A round's phases, and the step that moves it on from each.

    WAITING -> OPEN -> [UNMASKING] -> CLOSED -> REPORTED -> SETTLED
                ^           |           |          ^
               HELD         +-----------+-> FAILED-+

WAITING    The round's time has not come, too few are online, or the task is paused.
OPEN       Those who were selected send their updates, and get receipts.
UNMASKING  With secure aggregation only: each group sends the shares that unmask its sum.
CLOSED     The inputs are fixed. A worker runs the round on them, and writes its report.
REPORTED   The report is fixed. It goes to IPFS, and its settlement to the chain.
SETTLED    The chain has the round. The next one is WAITING, unless the task is over.
HELD       After a restore, nothing moves until the members have handed back their receipts.
FAILED     The round cannot be judged and the task is stopping, so it pays equal shares.

Each phase has a module in `rounds.phases`. Every step may run twice, or be cut short by a crash.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from time import time

from redis import RedisError
from sqlalchemy import bindparam, select, update

from fedsense.errors import FedsenseError, NotFoundError
from fedsense_platform.backend import Backend, RewoundError
from fedsense_platform.db.tables import IS_CURRENT_ROUND, Phase, Round, Task
from fedsense_platform.rounds.actions import finish_top_up
from fedsense_platform.rounds.phases import closed, failed, held, reported, unmasking, waiting
from fedsense_platform.rounds.phases.open import close_at_deadline
from fedsense_platform.signals import BusyError
from fedsense_platform.tasks.funds import refund_when_due

log = logging.getLogger(__name__)

# A step returns whether another may follow at once. If not, `Task.due_at` says when.
STEPS: dict[Phase, Callable[[Backend, Task], bool]] = {
    Phase.WAITING: waiting.open_when_ready,
    Phase.OPEN: close_at_deadline,
    Phase.UNMASKING: failed.retrying(unmasking.await_answers),
    Phase.CLOSED: failed.retrying(closed.run_and_report),
    Phase.REPORTED: reported.settle,
    Phase.HELD: held.await_recall,
    Phase.FAILED: failed.report_unjudged,
}

_RETRY_SECONDS = 2
_RETRY_AFTER_FAULT_SECONDS = 10

# One query, so that the task and the phase are of the same moment.
_STATE = (
    select(Task, Round.phase).outerjoin(Round, IS_CURRENT_ROUND).where(Task.id == bindparam("id"))
)


def advance(backend: Backend, task_id: int) -> None:
    """Takes steps until the task has to wait. A failure becomes its note, and is retried."""
    backend.signals.unqueue_advance(task_id)
    with suppress(BusyError), backend.signals.lock(f"task:{task_id}", wait=0.5):
        try:
            while take_step(backend, task_id):
                pass
        except FedsenseError as error:
            log.warning("task %d cannot go on yet: %s", task_id, error)
            _retry_later(backend, task_id, str(_root_cause(backend, error)), _RETRY_SECONDS)
        except RedisError:
            _retry_later(backend, task_id, "a worker cannot reach its queue", _RETRY_SECONDS)
        except Exception:
            note = "a worker failed on this task, and will try again: see its log"
            _retry_later(backend, task_id, note, _RETRY_AFTER_FAULT_SECONDS)
            raise
    backend.signals.announce(task_id)


def take_step(backend: Backend, task_id: int) -> bool:
    with backend.db.reading() as session:
        found = session.execute(_STATE, {"id": task_id}).one_or_none()
    if found is None:
        raise NotFoundError(f"there is no task {task_id}")
    task, stored = found
    if task.status.is_over:
        refund_when_due(backend, task)
        return False
    # A recall holds the round in whichever phase the backup had it.
    phase = Phase.HELD if task.recall else stored or Phase.WAITING
    # Before a round becomes the last, since a top-up may be mined after its sender has died.
    if task.is_topping_up or (phase == Phase.CLOSED and task.completed + 1 >= task.rounds):
        finish_top_up(backend, task)
    return STEPS[phase](backend, task)


def _root_cause(backend: Backend, error: FedsenseError) -> FedsenseError:
    """Lost blocks can make any call to the chain fail. Finding them also queues their resend."""
    try:
        backend.expect_whole_chain()
    except FedsenseError as cause:
        return cause if isinstance(cause, RewoundError) else error
    return error


def _retry_later(backend: Backend, task_id: int, note: str, seconds: float) -> None:
    with backend.db.writing() as session:
        session.execute(
            update(Task).filter_by(id=task_id).values(note=note, due_at=time() + seconds)
        )
