"""A closed round that cannot be judged: saying so, trying again, and ending the task on it.

Its rules may raise, or IPFS may have lost something that they need.
"""

import logging
from contextlib import suppress
from time import time

from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from fedsense.api import Status
from fedsense.errors import NotFoundError, UnreachableError
from fedsense.round.report import Outcome
from fedsense.round.unjudged import cause_of, unjudged
from fedsense.spec.versions import NewerVersionError
from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds import mask_groups
from fedsense_platform.rounds.phases.closed import play_round
from fedsense_platform.rounds.phases.waiting import latest_tallies
from fedsense_platform.rounds.report import ClosedRound
from fedsense_platform.tasks.completion import failure_note

log = logging.getLogger(__name__)

_OUTAGES = (UnreachableError, RedisError, SQLAlchemyError)
_LOSSES = (UnavailableError, NotFoundError)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 600


def try_round(backend: Backend, task: Task, current: Round) -> bool:
    """Whether it has moved on. A task that is stopping gives up on the second failure in a row."""
    if task.failure and (task.due_at or 0) > time():
        return False
    try:
        if mask_groups.awaits_answers(backend, task, current):
            return False
        play_round(backend, task)
    except (*_OUTAGES, NewerVersionError):
        raise
    except _LOSSES as error:
        backend.ipfs.ping()  # A node that hangs has lost nothing.
        return _note_failure(backend, task, str(error))
    except Exception as error:
        log.exception("the rules failed on round %d of task %d", current.number, task.id)
        return _note_failure(backend, task, cause_of(error))
    return True


def record_unjudged(backend: Backend, task: Task) -> None:
    """It needs nothing from IPFS."""
    closed, tallies = ClosedRound(backend, task), {}
    with suppress(*_LOSSES):
        tallies = latest_tallies(backend, task)
    outcome = Outcome(
        decision=unjudged(backend.spec(task.id), tallies, closed.uploads.submissions),
        model=task.model,
        model_root=task.model_root,
        histories=None,
        score=None,
    )
    closed.record(outcome, failure=task.failure)


def _note_failure(backend: Backend, before: Task, cause: str) -> bool:
    with backend.db.writing() as session:
        # Read again, as the operator may have stopped it meanwhile.
        task = session.get_one(Task, before.id, with_for_update=True)
        current, pause = session.get_one(Round, (task.id, before.settled + 1)), 0.0
        if current.phase != Phase.CLOSED:
            return True
        if before.failure and before.status == Status.STOPPING:
            current.phase = Phase.FAILED
        elif before.failure and task.status != Status.STOPPING:
            pause = min(time() - current.opened_at, _LONGEST_PAUSE_SECONDS)
        task.failure, task.note = cause, failure_note(current.number, cause)
        task.due_at = time() + max(pause, _SHORTEST_PAUSE_SECONDS)
        return current.phase == Phase.FAILED
