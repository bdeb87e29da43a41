"""Check 12: what became of a receipt, and the faults that the contract has found."""

from collections.abc import Iterator, Sequence

from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import receipt_signer
from fedsense_auditor.history import History, LiveState
from fedsense_chain.records import Entry, Fault, Settlement

_FAULTS = {
    Fault.OMISSION: "a receipt was left out",
    Fault.WRONG_SUM: "a challenge of the sum went unanswered",
    Fault.NEVER_SETTLED: "the round was never settled",
}


def entry_for(receipt: Receipt, settlement: Settlement) -> Entry | None:
    """The entry that records a receipt. As in the contract, any signature of it will do."""
    for entry in settlement.entries[receipt.number : receipt.number + 1]:
        signature = {"signature": receipt.submission.signature}
        if entry.submission.model_copy(update=signature) == receipt.submission:
            return entry
    return None


def expect_issued(history: History, receipts: Sequence[Receipt]) -> None:
    """A receipt that the coordinator never gave is the holder's mistake, not a finding."""
    for receipt in receipts:
        signer, submission = receipt_signer(history.domain, receipt), receipt.submission
        if (signer, submission.task) != (history.terms.coordinator, history.task):
            raise BadInputError(
                f"the receipt for round {submission.round} was not given for task {history.task} "
                "by its coordinator"
            )


def receipt_faults(
    history: History, live: LiveState | None, receipts: Sequence[Receipt]
) -> Iterator[tuple[int, str]]:
    settlements = {settlement.round: settlement for settlement in history.settlements}
    finished = any(settlement.outcome.last for settlement in history.settlements)
    for receipt in receipts:
        number, author = receipt.submission.round, receipt.submission.author
        if number in settlements and entry_for(receipt, settlements[number]) is None:
            yield number, f"{author} holds receipt {receipt.number}, which the round leaves out"
        elif number not in settlements and finished:
            yield number, f"{author} holds a receipt for a round that the task finished without"
    for fault in live.faults if live else ():
        lost = (
            f", which cost {format_amount(fault.slashed)} tokens of bond" if fault.slashed else ""
        )
        yield fault.round, f"the contract found that {_FAULTS[fault.fault]}{lost}"
