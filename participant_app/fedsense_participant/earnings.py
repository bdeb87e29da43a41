"""What a participant has earned on a platform, by the contract's count, and claiming it."""

from fedsense.wire.signing import Signer, sign_claim
from fedsense_chain.records import Earnings
from fedsense_client import Platform
from fedsense_participant.offer import ledger_of


def earnings(platform: Platform, address: str, operators: list[str]) -> Earnings:
    return ledger_of(platform).earnings(address, operators)


def claim(
    platform: Platform, signer: Signer, operators: list[str], payout: str | None = None
) -> int:
    """Sends what is unclaimed to `payout`, or else to the signer. Returns the amount."""
    ledger = ledger_of(platform)
    if not ledger.earnings(signer.address, operators).unclaimed:
        return 0
    signed = sign_claim(
        signer,
        ledger.domain,
        payout=payout or signer.address,
        operators=operators,
        nonce=ledger.claim_nonce(signer.address),
    )
    return platform.claim(signed).amount
