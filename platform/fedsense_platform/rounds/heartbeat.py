"""A round's time runs only while the platform can take updates, so an outage costs nobody.

Each web server vouches for the open rounds once a second, and a worker closes a round only once
its deadline has been vouched for. A gap moves the deadline, and so does a clock that jumps either
way: the round keeps the time that it had left.
"""

import logging
from time import monotonic, sleep, time

from sqlalchemy import select, update

from fedsense.api import LONGEST_RETRY_SECONDS
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import IS_CURRENT_ROUND, Phase, Round, Task

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0
_OUTAGE_SECONDS = 3.0

_RUNNING = (
    select(Round.task_id, Round.number, Round.served_at)
    .join(Task, IS_CURRENT_ROUND)
    .where(Round.phase.in_([Phase.OPEN, Phase.UNMASKING]))
    .where(Round.served_at < Round.deadline_at)
)


class Heartbeat:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # A restart is an outage, however short.
        self._interrupted = True
        self._failing_until = 0.0

    def beat_for_ever(self) -> None:
        while True:
            try:
                self.beat()
            except Exception as error:
                if not self._interrupted:
                    log.warning("the open rounds' deadlines are on hold: %r", error)
                self._interrupted = True
            sleep(_BEAT_SECONDS)

    def note_failure(self) -> None:
        """A nearly full disk may take this module's small writes, and still refuse an update."""
        self._interrupted = True
        self._failing_until = monotonic() + LONGEST_RETRY_SECONDS + _BEAT_SECONDS

    def beat(self) -> None:
        if monotonic() < self._failing_until:
            return
        with self._backend.db.engine.connect() as connection:
            running = connection.execute(_RUNNING).all()
        if running:
            # The model that participants start from may be only there.
            self._backend.ipfs.ping()
            with self._backend.db.writing() as session:
                now = time()
                for task_id, number, served_at in running:
                    gap = now - served_at
                    is_outage = self._interrupted or abs(gap) > _OUTAGE_SECONDS
                    # Agents take a while to notice that the platform is back.
                    owed = gap + LONGEST_RETRY_SECONDS if is_outage else 0
                    if owed:
                        session.execute(update(Task).filter_by(id=task_id).values(due_at=0.0))
                    session.execute(
                        update(Round)
                        # Unless another web server came first.
                        .filter_by(task_id=task_id, number=number, served_at=served_at)
                        .values(
                            served_at=now,
                            deadline_at=Round.deadline_at + owed,
                            lost_seconds=Round.lost_seconds + owed,
                        )
                    )
        self._interrupted = False
