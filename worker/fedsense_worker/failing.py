"""A closed round on which the rules raise: saying so, trying again, and ending the task on it."""

import logging
from time import time

from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from fedsense.api import Status
from fedsense.errors import NotFoundError, UnreachableError
from fedsense.round.report import Outcome
from fedsense.round.unjudged import cause_of, unjudged
from fedsense_chain.errors import UnavailableError
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Round, Task
from fedsense_platform.rounds.ending import failure_note, rules_have_failed
from fedsense_platform.rounds.opening import latest_tallies
from fedsense_worker.closed import ClosedRound
from fedsense_worker.playing import play_round

log = logging.getLogger(__name__)

# A store that is down or has lost something is no failure of the rules.
_OF_THE_STORES = (UnreachableError, UnavailableError, NotFoundError, RedisError, SQLAlchemyError)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 600


def try_round(backend: Backend, task: Task) -> bool:
    """Whether it now has a report. A task that is stopping ends on the second failure in a row."""
    if rules_have_failed(task) and (task.due_at or 0) > time():
        return False
    try:
        play_round(backend, task)
    except _OF_THE_STORES:
        raise
    except Exception as error:
        log.exception("the rules failed on round %d of task %d", task.settled + 1, task.id)
        if not (task.status == Status.STOPPING and rules_have_failed(task)):
            _put_off(backend, task.id, cause_of(error))
            return False
        _record_unjudged(backend, task, cause_of(error))
    return True


def _put_off(backend: Backend, task_id: int, cause: str) -> None:
    with backend.db.writing() as session:
        # Read again, as the operator may have stopped it meanwhile.
        task = session.get_one(Task, task_id, with_for_update=True)
        current, pause = session.get_one(Round, (task_id, task.settled + 1)), 0.0
        if rules_have_failed(task) and task.status != Status.STOPPING:
            pause = min(time() - current.opened_at, _LONGEST_PAUSE_SECONDS)
        task.note = failure_note(current.number, cause)
        task.due_at = time() + max(pause, _SHORTEST_PAUSE_SECONDS)


def _record_unjudged(backend: Backend, task: Task, cause: str) -> None:
    closed, tallies = ClosedRound(backend, task), latest_tallies(backend, task)
    outcome = Outcome(
        decision=unjudged(backend.spec(task.id), tallies, closed.uploads.submissions),
        model=task.model,
        model_root=task.model_root,
        histories=None,
        score=None,
    )
    closed.record(outcome, failure=cause)
