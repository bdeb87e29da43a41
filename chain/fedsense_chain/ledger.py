"""Reading a deployed ledger. It needs no key, and only the methods in `rpc.READ_METHODS`."""

from collections.abc import Sequence
from typing import TypeVar

from fedsense.errors import UnreachableError
from fedsense_chain.events import (
    AuditorGranted,
    Event,
    SettledRound,
    TaskPublished,
    event_from_log,
    settled_rounds,
)
from fedsense_chain.ledger_state import LedgerState
from fedsense_chain.task_search import TaskSearch, events_in, query_for

_Kind = TypeVar("_Kind", bound=Event)


class Ledger(LedgerState):
    """The contract's state, and also the history in its events."""

    def events(
        self,
        kind: type[_Kind],
        *,
        task: int | None = None,
        round: int | None = None,
        first_block: int | None = None,
        last_block: int | None = None,
    ) -> list[_Kind]:
        """Events of a kind, or of a family such as `Event` or `TaskEvent`, oldest first."""
        if first_block is None:
            first_block = self.deployed_block if task is None else self.task(task).published_block
        if last_block is None:
            last_block = self.block_number()
        logs = query_for(self, (kind,), task, round).scan(first_block, last_block)
        return list(events_in(logs, kind))

    def publication(self, task: int) -> TaskPublished:
        block = self.task(task).published_block
        for _ in self.rpc.while_lagging():
            if found := self.events(TaskPublished, task=task, first_block=block, last_block=block):
                return found[0]
        raise UnreachableError(f"this node does not serve the events of task {task}")

    def grant(self, task: int, auditor: str) -> AuditorGranted | None:
        return TaskSearch(self, task).grant(auditor)

    def rounds(self, task: int, last_block: int | None = None) -> list[SettledRound]:
        return TaskSearch(self, task, last_block).rounds()

    def round(self, task: int, round: int, transactions: Sequence[str] = ()) -> SettledRound | None:
        """None until the round is settled. Its `transactions`, if known, spare a search."""
        if transactions and all(receipts := self._receipts(transactions)):
            logs = (log for each in receipts for log in each["logs"])
            events = [event_from_log(log) for log in logs if log["address"].lower() == self.address]
            for found in settled_rounds(events):
                is_whole = len(found.settlement.entries) == found.end.record.count
                if is_whole and (found.end.task, found.end.round) == (task, round):
                    return found
        return TaskSearch(self, task).round(round)
