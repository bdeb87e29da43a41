"""Putting the shipped contracts on a chain."""

from fedsense.wire.signatures import Signer
from fedsense_chain.abi import LEDGER, TOKEN
from fedsense_chain.ledger import Ledger
from fedsense_chain.rpc import Rpc
from fedsense_chain.sender import Journal, Lock, Patience, Sender

# On a development chain, creation costs 200 gas for each byte of code and 16 to send it.
_GAS_PER_BYTE, _CONSTRUCTOR_GAS = 220, 300_000


def deploy(
    url: str,
    deployer: Signer,
    *,
    token: str | None = None,
    lock: Lock | None = None,
    patience: Patience | None = None,
    journal: Journal | None = None,
) -> Ledger:
    """Without a `token`, a development token is deployed too, which only `deployer` can mint."""
    sender = Sender(Rpc(url), deployer, lock, patience, journal)
    return Ledger(url, create(sender, LEDGER.creation(token or create(sender, TOKEN.creation()))))


def create(sender: Sender, code: bytes) -> str:
    mined = sender.send(None, code, _GAS_PER_BYTE * len(code) + _CONSTRUCTOR_GAS)
    return str(mined["contractAddress"]).lower()
