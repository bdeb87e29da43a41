"""The ledger's events, which alone are enough to rebuild its history."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fedsense.wire.records import Address, Digest, Record
from fedsense_chain.abi import LEDGER
from fedsense_chain.pages import unpack_page
from fedsense_chain.records import Entry, Fault, Outcome, RoundRecord, Settlement, Terms
from fedsense_chain.rpc import from_hex


class Event(Record):
    """`Ledger.gas_used` gives what a `transaction` cost."""

    block: int
    block_hash: str
    transaction: str
    log_index: int


class TaskEvent(Event):
    task: int


class RoundEvent(TaskEvent):
    round: int


class TaskPublished(TaskEvent):
    terms: Terms
    head: Digest


class ToppedUp(TaskEvent):
    rounds: int
    amount: int


class AuditorGranted(TaskEvent):
    auditor: Address
    public_key: Digest
    # The task's key, sealed to `public_key`, in hex.
    sealed_key: str


class Refunded(TaskEvent):
    escrow: int
    bond: int


class EntriesRecorded(RoundEvent):
    """A page of entries. Unless the round is void, they were added to the evidence at `clock`."""

    first: int
    clock: int
    base_root: Digest
    sections: int
    page: str

    @property
    def entries(self) -> list[Entry]:
        return unpack_page(
            bytes.fromhex(self.page),
            task=self.task,
            round=self.round,
            base_root=self.base_root,
            sections=self.sections,
        )


class RoundSettled(RoundEvent):
    outcome: Outcome
    record: RoundRecord
    paid: int
    head: Digest


class Claimed(Event):
    earner: Address
    operator: Address
    payout: Address
    amount: int


class Credited(TaskEvent):
    """Earnings from a dispute, in the account that the earner has with the task's operator."""

    earner: Address
    amount: int


class NoticeGiven(RoundEvent):
    giver: Address


class FaultProven(RoundEvent):
    fault: Fault
    prover: Address
    slashed: int


class WrongedListed(TaskEvent):
    participant: Address
    from_escrow: int


class Burned(TaskEvent):
    amount: int


class SumChallenged(RoundEvent):
    auditor: Address
    chunk: int
    deposit: int


class SumUpheld(RoundEvent):
    auditor: Address


_FAMILIES = (Event, TaskEvent, RoundEvent)
KINDS: dict[str, type[Event]] = {
    kind.__name__: kind
    for family in _FAMILIES
    for kind in family.__subclasses__()
    if kind not in _FAMILIES
}


class SettledRound(Record):
    """The events of one round's settlement."""

    pages: tuple[EntriesRecorded, ...]
    end: RoundSettled

    @property
    def settlement(self) -> Settlement:
        entries = tuple(entry for page in self.pages for entry in page.entries)
        end = self.end
        return Settlement(task=end.task, round=end.round, entries=entries, outcome=end.outcome)

    @property
    def packed_pages(self) -> list[bytes]:
        return [bytes.fromhex(page.page) for page in self.pages]

    @property
    def transactions(self) -> list[str]:
        return [page.transaction for page in self.pages]


def settled_rounds(events: Iterable[Event]) -> list[SettledRound]:
    """The rounds that these events settle, in order. An unfinished settlement is left out."""
    pages = defaultdict(list)
    rounds = []
    for event in events:
        if isinstance(event, EntriesRecorded):
            pages[event.task, event.round].append(event)
        elif isinstance(event, RoundSettled):
            rounds.append(SettledRound(pages=tuple(pages[event.task, event.round]), end=event))
    return rounds


def event_from_log(log: dict[str, Any]) -> Event:
    name, fields = LEDGER.event([from_hex(topic) for topic in log["topics"]], from_hex(log["data"]))
    return KINDS[name](
        block=int(log["blockNumber"], 16),
        block_hash=log["blockHash"],
        transaction=log["transactionHash"],
        log_index=int(log["logIndex"], 16),
        **fields,
    )
