"""What a participant has earned on a platform, by the contract's count, and claiming it."""

from collections.abc import Sequence

from fedsense.errors import FedsenseError
from fedsense.wire.signatures import Signer, sign_claim
from fedsense_chain.records import Earnings
from fedsense_client import Platform
from fedsense_participant.offer import asking_chain


def earnings(platform: Platform, address: str, operators: Sequence[str]) -> Earnings:
    with asking_chain(platform) as ledger:
        return ledger.earnings(address, operators)


def claim(
    platform: Platform, signer: Signer, operators: Sequence[str], payout: str | None = None
) -> int:
    """Sends what is unclaimed to `payout`, or else to the signer. Returns the amount."""
    with asking_chain(platform) as ledger:
        before = ledger.earnings(signer.address, operators)
        if not before.unclaimed:
            return 0
        signed = sign_claim(
            signer,
            platform.domain,
            payout=payout or signer.address,
            operators=operators,
            nonce=ledger.claim_nonce(signer.address),
        )
        platform.claim(signed)
        paid = ledger.earnings(signer.address, operators).claimed - before.claimed
    if paid <= 0:
        raise FedsenseError("the platform took the claim, but the contract has not paid it")
    return paid
