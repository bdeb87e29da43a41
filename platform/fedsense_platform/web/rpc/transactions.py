"""What any other node checks before it takes a transaction.

Ganache mines an empty block for one that cannot pay, and never answers one that skips a nonce.
"""

from collections.abc import Callable
from typing import Any

import rlp
from eth_account import Account
from eth_account.typed_transactions.typed_transaction import TypedTransaction
from hexbytes import HexBytes

# Gives the node's result for a method and its parameters.
Ask = Callable[..., Any]

# A first byte below this is a type (EIP-2718). Any other begins a legacy transaction.
_FIRST_LEGACY_BYTE = 0x80
# geth's limit on a transaction, and EIP-3860's on the code that creates a contract.
_LARGEST_BYTES, _LARGEST_CREATION_BYTES = 131_072, 49_152


def decode(params: Any) -> dict[str, Any] | None:
    """The fields of the one signed transaction in `params`, and whom it is `from`."""
    try:
        [text] = params
        raw = HexBytes(bytes.fromhex(text.removeprefix("0x")))
        if len(raw) > _LARGEST_BYTES:
            return None
        sender = {"from": Account.recover_transaction(raw)}
        if raw[0] < _FIRST_LEGACY_BYTE:
            return TypedTransaction.from_bytes(raw).as_dict() | sender
        nonce, price, gas, to, value, data, *_ = rlp.decode(raw)
        numbers = {"nonce": nonce, "gasPrice": price, "gas": gas, "value": value}
        fields = {name: int.from_bytes(number) for name, number in numbers.items()}
        return {**fields, **sender, "to": to, "data": data}
    except Exception:  # Each library beneath has errors of its own for bytes that it cannot read.
        return None


def objection(transaction: dict[str, Any], ask: Ask) -> str | None:
    """Why it could not be mined in the next block, in the words of other nodes."""
    sender, gas, nonce = transaction["from"], transaction["gas"], transaction["nonce"]
    price = transaction.get("gasPrice", transaction.get("maxFeePerGas", 0))
    base_fee = int(ask("eth_feeHistory", "0x1", "latest", [])["baseFeePerGas"][-1], 16)
    if price < base_fee:
        return f"max fee per gas less than block base fee: {price} against {base_fee}"
    if price < transaction.get("maxPriorityFeePerGas", 0):
        return "max priority fee per gas higher than max fee per gas"
    cost = gas * price + transaction["value"]
    if cost > (balance := int(ask("eth_getBalance", sender, "latest"), 16)):
        return f"insufficient funds for gas * price + value: have {balance}, want {cost}"
    if nonce != (due := int(ask("eth_getTransactionCount", sender, "latest"), 16)):
        return f"nonce too {'low' if nonce < due else 'high'}: next nonce {due}, tx nonce {nonce}"
    if not transaction["to"] and len(transaction["data"]) > _LARGEST_CREATION_BYTES:
        return "max initcode size exceeded"
    if gas < _intrinsic_gas(transaction):
        return "intrinsic gas too low"
    return None


def _intrinsic_gas(transaction: dict[str, Any]) -> int:
    """By Shanghai's rules, which are Ganache's last."""
    data: bytes = transaction["data"]
    gas = 21_000 + 16 * len(data) - 12 * data.count(0)
    for entry in transaction.get("accessList", ()):
        gas += 2_400 + 1_900 * len(entry["storageKeys"])
    return gas if transaction["to"] else gas + 32_000 + 2 * -(-len(data) // 32)
