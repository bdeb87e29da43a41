"""Watching the chain for what others do to this platform's tasks: challenges and proven faults."""

import logging
from contextlib import suppress
from typing import cast

from fedsense.errors import FedsenseError, NotFoundError
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import answer_sum
from fedsense_chain.events import FaultProven, SumChallenged
from fedsense_platform.backend import Backend
from fedsense_platform.rounds.disputes import note_halt
from fedsense_platform.rounds.objects import Objects
from fedsense_platform.rounds.signals import BusyError

log = logging.getLogger(__name__)

# A shared chain may move its latest events to other blocks.
_BLOCKS_READ_AGAIN = 16


def watch(backend: Backend) -> None:
    """If Redis forgets how far it had read, this starts again from the contract's first block."""
    signals, ledger = backend.signals, backend.ledger
    signals.unqueue_watch()
    place = f"fedsense:watched:{ledger.address}"
    with suppress(BusyError), signals.lock("watch", wait=1):
        done = int(cast(str | None, signals.redis.get(place)) or 0)
        if (last := ledger.block_number()) == done:
            return
        first = max(min(done, last) - _BLOCKS_READ_AGAIN, ledger.deployed_block)
        events: list[SumChallenged | FaultProven] = [
            *ledger.events(SumChallenged, first_block=first, last_block=last),
            *ledger.events(FaultProven, first_block=first, last_block=last),
        ]
        unhandled = [event.block - 1 for event in events if not _handled(backend, event)]
        signals.redis.set(place, min(unhandled, default=last))


def _handled(backend: Backend, event: SumChallenged | FaultProven) -> bool:
    try:
        backend.task(event.task)
    except NotFoundError:  # Another coordinator's, on the same contract.
        return True
    try:
        if isinstance(event, FaultProven):
            note_halt(backend, event.task)
        elif backend.ledger.challenge(event.task, event.round, event.auditor).open:
            _answer(backend, event)
    except Exception as error:
        # One challenge that cannot be answered must not cost the bond of another task.
        log.error("a dispute of task %d, round %d is unmet: %r", event.task, event.round, error)
        return False
    return True


def _answer(backend: Backend, challenge: SumChallenged) -> None:
    key, store = backend.task_key(backend.task(challenge.task)), _OwnStore(backend.objects)
    recorded = read_sum(backend.ledger, store, challenge.task, challenge.round, key)
    # Otherwise every new attempt would pay for all of an answer but its last step.
    if challenge.chunk in recorded.wrong_chunks():
        raise FedsenseError(f"chunk {challenge.chunk} is not the sum of the round's updates")
    answer_sum(backend.relayer(), challenge, recorded.old, recorded.new, recorded.update_of)
    log.info("answered a challenge of task %d, round %d", challenge.task, challenge.round)


class _OwnStore:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def get(self, cid: str, max_bytes: int) -> bytes:
        return self._objects.read(cid)
