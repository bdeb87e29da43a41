"""Finding a task's events in as few blocks as the contract's state and the node allow."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

from fedsense.errors import UnreachableError
from fedsense_chain.abi import LEDGER
from fedsense_chain.events import (
    KINDS,
    AuditorGranted,
    EntriesRecorded,
    Event,
    FaultProven,
    RoundEvent,
    RoundSettled,
    SettledRound,
    SumChallenged,
    TaskEvent,
    event_from_log,
    settled_rounds,
)
from fedsense_chain.ledger_state import LedgerState
from fedsense_chain.logs import Log, LogQuery, Marker
from fedsense_chain.records import Status, TaskState
from fedsense_chain.rpc import to_hex

_Found = TypeVar("_Found")
_Kind = TypeVar("_Kind", bound=Event)

_SETTLEMENT = (EntriesRecorded, RoundSettled)


def query_for(
    ledger: LedgerState, kinds: tuple[type[Event], ...], task: int | None, round: int | None = None
) -> LogQuery:
    family = Event if task is None else TaskEvent if round is None else RoundEvent
    names = [
        name for name, each in KINDS.items() if issubclass(each, kinds) and issubclass(each, family)
    ]
    numbers = [] if task is None else [task] if round is None else [task, round]
    topics = [list(map(LEDGER.topic, names)), *(to_hex(each.to_bytes(32)) for each in numbers)]
    return LogQuery(ledger.rpc, ledger.address, topics)


def events_in(logs: Iterable[Log], kind: type[_Kind]) -> Iterator[_Kind]:
    return (each for each in map(event_from_log, logs) if isinstance(each, kind))


class TaskSearch:
    """As of one block, whose state says what there is to find and when it happened."""

    def __init__(self, ledger: LedgerState, task: int, block: int | None = None) -> None:
        self._ledger, self._task = ledger, task
        self.block = ledger.block_number() if block is None else block
        self.state = ledger.task(task, self.block)
        self._state_at = cache(self._read_state)

    def rounds(self) -> list[SettledRound]:
        def search() -> list[SettledRound] | None:
            found = settled_rounds(self._settlements(None))
            return found if len(found) == self.state.round - 1 else None

        return self._expected(search, "rounds") if self.state.round > 1 else []

    def round(self, number: int) -> SettledRound | None:
        backwards = 2 * number >= self.state.round

        def search() -> SettledRound | None:
            events: list[Event] = []
            for event in self._settlements(number, backwards):
                events.append(event)
                is_first = isinstance(event, EntriesRecorded) and event.first == 0
                if is_first if backwards else isinstance(event, RoundSettled):
                    break
            return next(iter(settled_rounds(events[:: -1 if backwards else 1])), None)

        return self._expected(search, f"round {number}") if 0 < number < self.state.round else None

    def faults(self) -> list[FaultProven]:
        if self.state.status != Status.HALTED:
            return []
        query, first = self._query(FaultProven), self.state.published_block
        if (logs := query.at_once(first, self.block)) is None:
            first = self._first_block_from(self.state.halted_at)
            logs = list(query.scan(first, self.block, self._state_at))
        return list(events_in(logs, FaultProven))

    def grant(self, auditor: str) -> AuditorGranted | None:
        @cache
        def is_named(block: int) -> bool:
            is_published = block >= self.state.published_block
            return is_published and self._ledger.view("isAuditor", self._task, auditor, block=block)

        def search() -> AuditorGranted | None:
            first = self.state.published_block
            logs = self._query(AuditorGranted).scan(first, self.block, is_named)
            grants = events_in(logs, AuditorGranted)
            return next((each for each in grants if each.auditor == auditor), None)

        return self._expected(search, "grants") if is_named(self.block) else None

    def challenges(self) -> Iterator[SumChallenged]:
        """The likeliest to be open first, and some twice. The caller stops when it has them all."""
        # One may close as another opens, which leaves the count as it was.
        for marker in (self._marker(lambda state: state.open_challenges), None):
            first = self.state.published_block
            logs = self._query(SumChallenged).scan(first, self.block, marker, backwards=True)
            yield from events_in(logs, SumChallenged)

    def _settlements(self, round: int | None, backwards: bool = False) -> Iterator[Event]:
        def progress(state: TaskState) -> tuple[int, int]:
            place = (state.round, state.recorded)
            return place if round is None else min(max(place, (round, 0)), (round + 1, 0))

        query = query_for(self._ledger, _SETTLEMENT, self._task, round)
        first = self.state.published_block
        if (logs := query.at_once(first, self.block)) is not None:
            return map(event_from_log, logs[:: -1 if backwards else 1])
        last = self._first_block_from(self.state.settled_at + 1) - 1
        marker = self._marker(progress)
        return map(event_from_log, query.scan(first, last, marker, backwards=backwards))

    def _query(self, kind: type[Event]) -> LogQuery:
        return query_for(self._ledger, (kind,), self._task)

    def _marker(self, part: Callable[[TaskState], object]) -> Marker:
        return lambda block: part(self._state_at(block))

    def _read_state(self, block: int) -> TaskState:
        if block < self.state.published_block:
            return self.state.model_copy(update={"round": 1, "recorded": 0, "open_challenges": 0})
        return self._ledger.task(self._task, block)

    def _first_block_from(self, moment: int) -> int:
        """Every node keeps the blocks' times, whatever else it prunes."""

        def time_of(number: int) -> int:
            if block := self._ledger.block(number):
                return block.time
            raise UnreachableError(f"this node does not serve block {number}")

        return bisect_left(range(self.block + 1), moment, self.state.published_block, key=time_of)

    def _expected(self, search: Callable[[], _Found | None], what: str) -> _Found:
        """A node that is behind may leave out the newest logs, and say nothing."""
        for _ in self._ledger.rpc.while_lagging():
            if (found := search()) is not None:
                return found
        raise UnreachableError(f"this node does not serve the events of task {self._task}'s {what}")
