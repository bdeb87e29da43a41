"""Whether a chain can hold a ledger, found by trying what the ledger needs. It costs no gas."""

from contextlib import suppress
from hashlib import sha256

from eth_account import Account

from fedsense.errors import BadInputError
from fedsense.wire.signatures import Signer
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.rpc import Rpc, from_hex, to_hex
from fedsense_chain.sender import LARGEST_DATA

# Creation code that returns `block.number`, and the same with Shanghai's PUSH0.
_BLOCK_NUMBER, _WITH_PUSH0 = "0x4360005260206000f3", "0x435f5260205ff3"
_SHA256 = "0x" + "02".zfill(40)
# A step of an answer to a challenge, with the margin on its estimate.
_LEAST_BLOCK_GAS = 12_000_000
_TOO_LARGE = ("oversized", "too large", "too big", "size", "http 413")


def expect_suitable_chain(url: str, relayer: Signer, confirmations: int = 1) -> None:
    rpc = Rpc(url)
    if rpc.is_development:
        return
    if reason := _unsuitable(rpc, relayer, confirmations):
        raise BadInputError(f"fedsense cannot use the chain at {rpc.host}: {reason}")


def _unsuitable(rpc: Rpc, relayer: Signer, confirmations: int) -> str | None:
    latest = rpc.call("eth_getBlockByNumber", "latest", False)
    head = int(latest["number"], 16)

    def run(data: str, block: int = head, **to: str) -> bytes | None:
        call = {"from": relayer.address, "data": data, **to}
        with suppress(RevertError, RpcError):
            return from_hex(rpc.call("eth_call", call, hex(block)))
        return None

    if not (number := run(_BLOCK_NUMBER)):
        return "it does not run EVM code for the relayer's account"
    # Some nodes run a call as if in the next block.
    if int.from_bytes(number) not in (head, head + 1):
        return (
            f"its contracts see block number {int.from_bytes(number):,} in block {head:,}, as on "
            "Arbitrum, so nobody could find a task's events"
        )
    if not run(_WITH_PUSH0):
        return "its rules are older than Shanghai's, and lack the instruction PUSH0"
    if run("0x01", to=_SHA256) != sha256(b"\x01").digest():
        return "its contracts cannot compute SHA-256, so no challenge could be answered"
    if (gas := int(latest["gasLimit"], 16)) < _LEAST_BLOCK_GAS:
        return f"its blocks hold {gas:,} gas, and a challenge's answer needs {_LEAST_BLOCK_GAS:,}"
    if not run(_BLOCK_NUMBER, max(head - confirmations + 1, 0)):
        return f"the node keeps no state from {confirmations} confirmations ago"
    try:
        rpc.call("eth_getLogs", {"address": _SHA256, "fromBlock": hex(head), "toBlock": hex(head)})
    except RpcError as error:
        return f"the node serves no logs ({error})"
    if not _takes_large_transactions(rpc):
        return f"it refuses transactions of {LARGEST_DATA:,} bytes, which answer a challenge"
    return None


def _takes_large_transactions(rpc: Rpc) -> bool:
    """The probe has too little gas to be mined anywhere. Nodes check a transaction's size first."""
    nobody, chain = Signer.generate(), int(rpc.call("eth_chainId"), 16)
    fields = {"chainId": chain, "nonce": 0, "gas": 21_000, "gasPrice": 0}
    call = {"to": from_hex(nobody.address), "data": b"\x01" * LARGEST_DATA}
    signed = Account.sign_transaction(fields | call, nobody.secret)
    try:
        rpc.call("eth_sendRawTransaction", to_hex(signed.raw_transaction))
    except RpcError as error:
        return not any(words in str(error).lower() for words in _TOO_LARGE)
    return True
