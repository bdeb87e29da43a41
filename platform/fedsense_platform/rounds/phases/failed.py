"""FAILED: the round cannot be judged and its task is stopping, so it pays equal shares.

Unmasking or judging fails when the task's rules raise, or IPFS has lost something that they need.
The round then keeps its phase and is tried again, until the operator stops the task.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from time import time

from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from fedsense.api import TaskStatus
from fedsense.errors import UnreachableError
from fedsense.round.report import Outcome
from fedsense.round.unjudged import cause_of, unjudged
from fedsense.spec.versions import NewerVersionError
from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds.report import ClosedRound

log = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 600


def retrying(step: Callable[[Backend, Task], bool]) -> Callable[[Backend, Task], bool]:
    """Wraps a step that may fail. A stopping task gives up on the second failure in a row."""

    def attempt(backend: Backend, task: Task) -> bool:
        if task.failure and (task.due_at or 0) > time():
            return False
        try:
            return step(backend, task)
        except (UnreachableError, RedisError, SQLAlchemyError, NewerVersionError):
            raise  # An outage or an outdated worker says nothing about the round.
        except UnavailableError as error:
            backend.ipfs.ping()  # Raises if the node only hangs, and so has lost nothing.
            return _note_failure(backend, task, str(error))
        except Exception as error:
            log.exception("the rules failed on round %d of task %d", task.settled + 1, task.id)
            return _note_failure(backend, task, cause_of(error))

    return attempt


def report_unjudged(backend: Backend, task: Task) -> bool:
    """It runs none of the task's rules, and needs nothing from IPFS."""
    closed, public_state = ClosedRound(backend, task), {}
    with suppress(UnavailableError):
        public_state = backend.public_state(task)
    outcome = Outcome(
        decision=unjudged(backend.spec(task.id), public_state, closed.uploads.submissions),
        model=task.model,
        model_root=task.model_root,
        histories=None,
        score=None,
    )
    closed.record(outcome, failure=task.failure)
    return True


def _note_failure(backend: Backend, before: Task, cause: str) -> bool:
    with backend.db.writing() as session:
        # Read again, as the operator may have stopped it meanwhile.
        task = session.get_one(Task, before.id, with_for_update=True)
        current, pause = session.get_one(Round, (task.id, before.settled + 1)), 0.0
        if current.phase not in (Phase.UNMASKING, Phase.CLOSED):
            return True
        if before.failure and before.status == TaskStatus.STOPPING:
            current.phase = Phase.FAILED
        elif before.failure and task.status != TaskStatus.STOPPING:
            pause = min(time() - current.opened_at, _LONGEST_PAUSE_SECONDS)
        task.failure = cause
        task.note = (
            f"the rules failed on round {current.number}: {cause}. `fedsense doctor` or the "
            "worker's log has more. It is tried again now and then, and stopping the task shares "
            "that round's reward equally"
        )
        task.due_at = time() + max(pause, _SHORTEST_PAUSE_SECONDS)
        return current.phase == Phase.FAILED
