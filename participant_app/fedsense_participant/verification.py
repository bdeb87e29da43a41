"""Verifies that the chain recorded each of a participant's receipts, and was not rewritten since.

`verify` costs one call to the chain when nothing is new. No round waits for it.
"""

from contextlib import nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from time import time
from typing import Literal

from fedsense.errors import BadInputError, UnreachableError
from fedsense.files import write_private
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.wire.amounts import format_amount
from fedsense.wire.messages import Receipt
from fedsense.wire.records import Digest, Record
from fedsense_auditor.keys import named_auditors
from fedsense_auditor.receipt_checks import entry_for
from fedsense_auditor.report_checks import settlement_faults
from fedsense_auditor.results import reaching_stores
from fedsense_chain.content import ContentStore, Gateway
from fedsense_chain.errors import UnavailableError
from fedsense_chain.events import RoundEvent, RoundSettled, SettledRound, settled_rounds
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import Status, TaskState
from fedsense_client import Platform
from fedsense_participant.offer import Offer, asking_chain
from fedsense_participant.receipts import ReceiptBook

_FILE = "verification.json"
# After its deadline, a round may take this long to be judged and settled.
_GRACE_SECONDS = 600


class ReceiptStatus(StrEnum):
    RECORDED = "recorded"
    PENDING = "pending"
    OVERDUE = "overdue"
    NEVER_SETTLED = "never-settled"
    OMITTED = "omitted"
    NO_REPORT = "no-report"
    MISREPORTED = "misreported"

    @property
    def is_alarming(self) -> bool:
        return self not in (ReceiptStatus.RECORDED, ReceiptStatus.PENDING)

    @property
    def can_be_disputed(self) -> bool:
        """Whether the contract can decide it: see `disputes.dispute`."""
        return self in (ReceiptStatus.OVERDUE, ReceiptStatus.NEVER_SETTLED, ReceiptStatus.OMITTED)


_MESSAGES = {
    ReceiptStatus.RECORDED: (
        "The chain records your update as the report says, and paid {pay} tokens."
    ),
    ReceiptStatus.PENDING: "The round is not settled yet.",
    ReceiptStatus.OVERDUE: (
        "The round is long past its deadline and still not settled. You can dispute it."
    ),
    ReceiptStatus.NEVER_SETTLED: (
        "The task was halted before this round was settled. Dispute it to be paid."
    ),
    ReceiptStatus.OMITTED: (
        "You hold a receipt, but the chain leaves your update out. You can dispute it."
    ),
    ReceiptStatus.NO_REPORT: (
        "The chain records your update, but the round's report is unavailable."
    ),
    ReceiptStatus.MISREPORTED: (
        "The chain and the round's report disagree. `fedsense audit` shows how."
    ),
}


class SettledBlock(Record):
    """Where a round was seen to be settled. A block's hash vouches for all blocks before it."""

    round: int
    block: int
    block_hash: str
    head: Digest


class CheckedReceipt(Record):
    round: int
    # The status and the settling block keep their stored names.
    fate: ReceiptStatus
    pay: int = 0
    anchor: SettledBlock | None = None
    # By this machine's clock, which is only ever compared with itself.
    first_checked_at: float

    @property
    def message(self) -> str:
        return _MESSAGES[self.fate].format(pay=format_amount(self.pay))


class Verification(Record):
    format: Literal[1] = 1
    # In order of round.
    receipts: tuple[CheckedReceipt, ...] = ()
    # What the chain once held, and holds no longer.
    rewritten: tuple[SettledBlock, ...] = ()

    @property
    def alerts(self) -> list[str]:
        """What the owner must be told. Usually nothing."""
        rewritten = [
            f"Round {seen.round}: The chain was rewritten. It no longer has block {seen.block} "
            f"({seen.block_hash}), which settled this round."
            for seen in self.rewritten[:1]
        ]
        alarming = (each for each in self.receipts if each.fate.is_alarming)
        return rewritten + [f"Round {each.round}: {each.message}" for each in alarming]


def verify(platform: Platform, offer: Offer, receipts: ReceiptBook, folder: Path) -> Verification:
    """Through the platform's view of the chain. What is known so far is kept in `folder`."""
    store = Gateway(platform.link.platform, session=platform.http.session)
    with asking_chain(platform) as ledger:
        return verify_on(ledger, store, offer, receipts, folder)


@reaching_stores()
def verify_on(
    ledger: Ledger, store: ContentStore, offer: Offer, receipts: ReceiptBook, folder: Path
) -> Verification:
    """Through any node and store, for an owner who would not take the platform's word."""
    before = last_verification(folder)
    known, rewritten = _still_on_chain(ledger, before)
    outage = None
    # A rewritten chain may well have lost the task, or the contract itself.
    with suppress(BadInputError) if rewritten else nullcontext():
        outage = _check_unverified(ledger, store, offer, receipts.all(), known)
    # A round that was sent again is in another block, but its head shows that nothing changed.
    heads = {each.anchor.head for each in known.values() if each.anchor}
    rewritten = tuple(seen for seen in rewritten if seen.head not in heads)
    after = Verification(receipts=tuple(known[each] for each in sorted(known)), rewritten=rewritten)
    if after != before:
        write_private(folder / _FILE, after.to_bytes())
    if outage and not after.alerts:
        raise outage
    return after


def last_verification(folder: Path) -> Verification:
    """With no network."""
    path = folder / _FILE
    return Verification.parse(path.read_bytes(), str(path)) if path.exists() else Verification()


def auditors(platform: Platform, task: int) -> list[str]:
    """The addresses that, besides the coordinator, can read each update of a task."""
    # A platform of the first release does not list them.
    with suppress(BadInputError):
        return platform.auditors(task)
    with asking_chain(platform) as ledger:
        return [auditor.address for auditor in named_auditors(ledger, task)]


def _still_on_chain(
    ledger: Ledger, before: Verification
) -> tuple[dict[int, CheckedReceipt], tuple[SettledBlock, ...]]:
    """The checks whose blocks the chain still has, and the blocks that it has lost."""

    def holds(seen: SettledBlock) -> bool:
        block = ledger.block(seen.block)
        return block is not None and block.hash == seen.block_hash

    known = {each.round: each for each in before.receipts}
    # A block comes back if the node was only behind, or if the chain was restored.
    lost = [seen for seen in before.rewritten if not holds(seen)]
    for seen in (each.anchor for each in reversed(before.receipts) if each.anchor):
        if holds(seen):
            break
        lost.append(seen)
        del known[seen.round]
    return known, tuple(sorted(set(lost), key=lambda seen: (seen.round, seen.block_hash)))


def _check_unverified(
    ledger: Ledger,
    store: ContentStore,
    offer: Offer,
    receipts: list[Receipt],
    known: dict[int, CheckedReceipt],
) -> UnreachableError | None:
    """Returns why a report could not be fetched. What the chain alone can show is still checked."""
    verified = {
        number for number, it in known.items() if it.anchor and it.fate != ReceiptStatus.NO_REPORT
    }
    unverified = {
        each.submission.round: each for each in receipts if each.submission.round not in verified
    }
    if not unverified:
        return None
    state, first = ledger.task(offer.task), min(unverified)
    earlier = [each.anchor.block for each in known.values() if each.anchor and each.round < first]
    since = max(earlier, default=state.published_block)
    # A node reads every block of a range, so each round is looked for only where it can be.
    ends = ledger.events(RoundSettled, task=offer.task, first_block=since)
    blocks = {end.round: end.block for end in ends if end.round < state.round}
    outage = None
    for number, receipt in unverified.items():
        first_checked_at = known[number].first_checked_at if number in known else time()
        if not (settled := _settlement(ledger, offer.task, number, blocks, since)):
            known[number] = _unsettled(offer, number, state, first_checked_at)
            continue
        if number in known and known[number].fate != ReceiptStatus.NO_REPORT:
            del known[number]  # It is neither pending nor overdue any more.
        if outage is None or entry_for(receipt, settled.settlement) is None:
            try:
                known[number] = _recorded(store, receipt, settled, first_checked_at)
            except UnreachableError as error:
                outage = error
    return outage


def _settlement(
    ledger: Ledger, task: int, number: int, blocks: dict[int, int], since: int
) -> SettledRound | None:
    if number not in blocks:
        return None
    first, last = blocks.get(number - 1, since), blocks[number]
    events = ledger.events(RoundEvent, task=task, round=number, first_block=first, last_block=last)
    return next(iter(settled_rounds(events)), None)


def _unsettled(
    offer: Offer, number: int, state: TaskState, first_checked_at: float
) -> CheckedReceipt:
    is_late = time() - first_checked_at > offer.spec.settings.deadline + _GRACE_SECONDS
    status = ReceiptStatus.OVERDUE if is_late else ReceiptStatus.PENDING
    if number >= state.round and state.status != Status.RUNNING:
        status = (
            ReceiptStatus.OMITTED
            if state.status == Status.FINISHED
            else ReceiptStatus.NEVER_SETTLED
        )
    return CheckedReceipt(round=number, fate=status, first_checked_at=first_checked_at)


def _recorded(
    store: ContentStore, receipt: Receipt, settled: SettledRound, first_checked_at: float
) -> CheckedReceipt:
    end, settlement = settled.end, settled.settlement
    entry, status = entry_for(receipt, settlement), ReceiptStatus.OMITTED
    if entry is not None:
        try:
            report = Report.parse(store.get(end.outcome.report, LARGEST_REPORT_BYTES))
            status = (
                ReceiptStatus.MISREPORTED
                if any(settlement_faults(report, settlement))
                else ReceiptStatus.RECORDED
            )
        except UnavailableError:
            status = ReceiptStatus.NO_REPORT
        except (BadInputError, LookupError, ValueError):
            status = ReceiptStatus.MISREPORTED
    return CheckedReceipt(
        round=end.round,
        fate=status,
        pay=entry.pay if entry else 0,
        anchor=SettledBlock(
            round=end.round, block=end.block, block_hash=end.block_hash, head=end.head
        ),
        first_checked_at=first_checked_at,
    )
