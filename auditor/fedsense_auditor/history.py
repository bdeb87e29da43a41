"""What the chain says of a task, and the checks on that alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from fedsense.errors import UnreachableError
from fedsense.wire.messages import Domain, Uint32
from fedsense.wire.records import Digest, Record
from fedsense_chain.events import FaultProven, RoundSettled
from fedsense_chain.ledger import Ledger
from fedsense_chain.pages import head_of, next_head
from fedsense_chain.records import Outcome, Settlement, TaskState, Terms
from fedsense_chain.task_search import TaskSearch


class History(Record):
    """All that a task's head hashes, and nothing else. So the head vouches for a copy of it."""

    format: Literal["fedsense-bundle/1"] = "fedsense-bundle/1"
    domain: Domain
    task: Uint32
    terms: Terms
    settlements: tuple[Settlement, ...]
    head: Digest

    def heads(self) -> list[str]:
        """After the publication, and after each round."""
        first = head_of(self.domain, self.task, self.terms, [])
        return list(accumulate(self.settlements, next_head, initial=first))

    def before(self, number: int) -> Outcome | Terms:
        """The record that names the model which a round starts from."""
        return self.settlements[number - 2].outcome if number > 1 else self.terms


@dataclass(frozen=True)
class LiveState:
    """What only the chain itself can say."""

    ledger: Ledger
    state: TaskState
    # The block of the publication, and of each round's settlement.
    blocks: Sequence[int]
    faults: Sequence[FaultProven]
    past_dispute: frozenset[int]


def read_history(ledger: Ledger, task: int) -> tuple[History, LiveState]:
    """As of one block, so that a task may go on while it is audited."""
    search = TaskSearch(ledger, task)
    block, state = search.block, search.state
    published, rounds = ledger.publication(task), search.rounds()
    history = History(
        domain=ledger.domain,
        task=task,
        terms=published.terms,
        settlements=tuple(each.settlement for each in rounds),
        head=state.head,
    )
    blocks = [published.block, *(each.end.block for each in rounds)]
    expired = past_dispute(ledger, state, [each.end for each in rounds], block)
    return history, LiveState(ledger, state, blocks, search.faults(), expired)


def past_dispute(
    ledger: Ledger, state: TaskState, settled: Sequence[RoundSettled], block: int
) -> frozenset[int]:
    """The rounds that the contract takes no new challenge of, by the chain's clock at a block."""
    if (found := ledger.block(block)) is None:
        raise UnreachableError(f"this node does not serve block {block}")
    now = found.time
    return frozenset(each.round for each in settled if now > each.record.settled_at + state.window)


def history_faults(
    history: History, heads: Sequence[str], seen: Sequence[str]
) -> Iterator[tuple[int | None, str]]:
    """Check 2. `seen` is the `heads` of an earlier audit."""
    if heads[-1] != history.head:
        yield None, f"the rounds hash to {heads[-1]}, but the head is {history.head}"
    for number, settlement in enumerate(history.settlements, start=1):
        if (settlement.task, settlement.round) != (history.task, number):
            yield number, f"round {settlement.round} of task {settlement.task} is in its place"
        # The head has these by the entries' place alone, so a copy could say otherwise.
        places = {
            (each.submission.task, each.submission.round, each.submission.base_root)
            for each in settlement.entries
        }
        if places - {(history.task, number, history.before(number).model_root)}:
            yield number, "an entry is for another task, round or base model"
    for number, earlier in enumerate(seen):
        if number >= len(heads) or heads[number] != earlier:
            now = f"is now {heads[number]}" if number < len(heads) else "is gone"
            yield number or None, f"the chain was rewritten: the head was {earlier}, and {now}"
            return
