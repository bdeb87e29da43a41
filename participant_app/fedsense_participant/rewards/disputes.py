"""Taking a receipt to the contract, when it was left out or its round was never settled."""

from fedsense.api import Dispute, DisputeStage
from fedsense.errors import FedsenseError, NotFoundError
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Signer
from fedsense_auditor.disputes import advance_receipt_dispute, receipt_dispute
from fedsense_chain.relayer import Relayer
from fedsense_client import Platform
from fedsense_participant.offer import asking_chain
from fedsense_participant.receipts import ReceiptBook

_WITHOUT_THE_PLATFORM = (
    "Anyone with gas can relay it without the platform: "
    "fedsense dispute receipt FILE --rpc URL --gas-key KEY"
)


def dispute(
    platform: Platform, signer: Signer, receipts: ReceiptBook, round_number: int
) -> Dispute:
    """Takes whichever step is due. Call it again after the answer's `due_at` for the next.

    A key that has gas sends it itself. Otherwise the platform is asked to, and its word is checked.
    """
    receipt = _receipt(receipts, round_number)
    with asking_chain(platform) as ledger:
        if ledger.has_gas(signer.address):
            return advance_receipt_dispute(Relayer(ledger, signer), receipt)
        try:
            said = platform.dispute(receipt)
        except FedsenseError as error:
            found = receipt_dispute(ledger, receipt)
            if found and found.stage == DisputeStage.DISMISSED:
                raise
            raise type(error)(f"{error}. {_WITHOUT_THE_PLATFORM}") from None
        found = receipt_dispute(ledger, receipt)
    if found is None or found.stage != said.stage:
        raise FedsenseError(f"the platform did not relay the dispute. {_WITHOUT_THE_PLATFORM}")
    return found


def dispute_so_far(platform: Platform, receipts: ReceiptBook, round_number: int) -> Dispute | None:
    """Where it stands on the chain, if it has begun. This sends nothing."""
    with asking_chain(platform) as ledger:
        return receipt_dispute(ledger, _receipt(receipts, round_number))


def _receipt(receipts: ReceiptBook, round_number: int) -> Receipt:
    for receipt in receipts.all():
        if receipt.submission.round == round_number:
            return receipt
    raise NotFoundError(f"there is no receipt for round {round_number}")
