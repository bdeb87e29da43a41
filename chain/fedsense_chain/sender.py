"""Getting one key's transactions mined, one at a time and each exactly once."""

import re
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from cachetools import LRUCache
from eth_account import Account
from eth_hash.auto import keccak
from eth_keys.datatypes import PrivateKey

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.wire.signatures import Signer
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.rpc import Request, Rpc, from_hex, to_hex, unwrap

Lock = AbstractContextManager[Any]
# A transaction's receipt as the node gives it.
Mined = dict[str, Any]

# geth passes on no transaction over 128 KiB, of which the other fields take under 256 bytes.
LARGEST_DATA = 131_072 - 256

_TRANSFER_GAS = 21_000
# EIP-7825's cap. An estimate above it comes from a chain that allows more.
_MOST_GAS = 2**24
_LONGEST_PAUSE_AFTER_FAILURE = 600
# How nodes say that this transaction, or another with its nonce, is already pending or mined.
_NONCE_IN_USE = re.compile("nonce|underpriced|known|already", re.IGNORECASE)


@dataclass(frozen=True)
class Patience:
    """How to wait on a shared chain. Times are in seconds."""

    # The block that holds a transaction counts as the first.
    confirmations: int = 1
    resend_after: float = 30
    give_up_after: float = 600
    # How long after counting a nonce as used a node may take to show the receipt.
    receipt_lag: float = 20
    # Each resend offers a quarter more, up to this many times the going price.
    most_markup: float = 4


class Outgoing(NamedTuple):
    """A transaction, but for its fees. Without `to` it creates a contract."""

    nonce: int
    to: str | None
    data: bytes
    gas: int


class _Failure(NamedTuple):
    """A call that was mined, and so paid for, but failed."""

    # How often it ran out of gas, or failed for another cause that no estimate shows.
    unexplained: int
    retry_at: float


class Journal(Protocol):
    """A durable record of one key's transactions, from which a chain can be sent them again."""

    def next_nonce(self) -> int:
        """The one after the last that is known to have been mined."""

    def sending(self, transaction: Outgoing) -> None:
        """Before any node hears of it."""

    def mined(self, nonce: int, block: int, block_hash: str) -> None: ...


class Sender:
    """Threads may share a sender. Processes that share its key must share a `lock` too."""

    def __init__(
        self,
        rpc: Rpc,
        signer: Signer,
        lock: Lock | None = None,
        patience: Patience | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._journal = journal
        self.address = signer.address
        self._rpc = rpc
        self._key = PrivateKey(signer.secret)
        self._threads = threading.Lock()
        self._processes = nullcontext() if lock is None else lock
        self._patience = patience or Patience()
        self._failures = LRUCache[bytes, _Failure](256)

    def send(self, to: str | None, data: bytes, gas: int | None = None) -> Mined:
        """The node estimates the gas, which finds a revert for free.

        That is slow on a development chain, so there `gas` serves as the limit until it fails.
        """
        call = {"from": self.address, "data": to_hex(data)} | ({"to": to} if to else {})
        name = keccak(from_hex(to or "") + data)
        with self._threads, self._processes:
            failure = self._failures.get(name)
            if failure and (left := failure.retry_at - time.monotonic()) > 0:
                raise UnreachableError(f"a transaction failed, and is sent again in {left:.0f} s")
            if failure or not self._rpc.is_development:
                gas = None
            unexplained, mined = failure.unexplained if failure else 0, None
            while mined is None:
                mined = self._try(call, gas, margin=1.25 * 2**unexplained)
            if int(mined["status"], 16):
                self._failures.pop(name, None)
                return mined
            self._failures[name] = _Failure(unexplained, 0)
            # A receipt holds no reason, so ask what the same call would do now.
            self._rpc.call("eth_call", call, mined["blockNumber"])
            if gas is None:
                pause = self._patience.resend_after * 2**unexplained
                retry_at = time.monotonic() + min(pause, _LONGEST_PAUSE_AFTER_FAILURE)
                self._failures[name] = _Failure(min(unexplained + 1, 8), retry_at)
                raise RevertError(f"transaction {mined['transactionHash']} failed")
        return self.send(to, data)

    def resend(self, transaction: Outgoing) -> None:
        """For a chain that has lost it. It keeps its nonce, so it cannot run twice."""
        with self._threads, self._processes:
            count, price, tip = self._rpc.attempt(self._nonce_and_fees(self._rpc.latest()))
            if int(unwrap(count), 16) == transaction.nonce:
                self._record_and_mine(transaction, _fees(int(unwrap(price), 16), tip))

    def make_block(self) -> None:
        """An idle development chain knows the time only as of its last block."""
        self.send(self.address, b"", _TRANSFER_GAS)

    @cached_property
    def _chain_id(self) -> int:
        return int(self._rpc.call("eth_chainId"), 16)

    def _nonce_and_fees(self, block: str) -> list[Request]:
        # The mined count, not the pending one: what a crash left pending is waited for or replaced.
        return [
            Request("eth_getTransactionCount", [self.address, block]),
            Request("eth_gasPrice"),
            Request("eth_maxPriorityFeePerGas"),
        ]

    def _try(self, call: dict[str, str], gas: int | None, margin: float) -> Mined | None:
        """None if the nonce went to another transaction, so that the call is still to be sent."""
        for _ in self._rpc.while_lagging():
            block = self._rpc.latest()
            estimating = Request("eth_estimateGas", [call] if block == "latest" else [call, block])
            wanted = [*self._nonce_and_fees(block), *([] if gas else [estimating])]
            count, price, tip, *estimate = self._rpc.attempt(wanted)
            nonce, fees = int(unwrap(count), 16), _fees(int(unwrap(price), 16), tip)
            if not self._journal or nonce >= self._journal.next_nonce():
                break
        else:
            raise UnreachableError(f"the chain does not yet show all that {self.address} has sent")
        if nonce == 0:
            # Ganache runs a resent transaction twice if its nonce is 0, so that one does nothing.
            self._record_and_mine(Outgoing(0, self.address, b"", self._transfer_gas()), fees)
            return None
        gas = gas or _with_margin(unwrap(estimate[0]), margin)
        transaction = Outgoing(nonce, call.get("to"), from_hex(call["data"]), gas)
        return self._record_and_mine(transaction, fees)

    def _transfer_gas(self) -> int:
        if self._rpc.is_development:
            return _TRANSFER_GAS
        transfer = {"from": self.address, "to": self.address}
        return _with_margin(self._rpc.call("eth_estimateGas", transfer), 1.25)

    def _record_and_mine(self, transaction: Outgoing, fees: dict[str, int]) -> Mined | None:
        if self._journal:
            self._journal.sending(transaction)
        to = from_hex(transaction.to or "")
        mined = self._mine(transaction._asdict() | {"chainId": self._chain_id, "to": to}, fees)
        if self._journal and mined:
            self._journal.mined(
                transaction.nonce, int(mined["blockNumber"], 16), mined["blockHash"]
            )
        return mined

    def _mine(self, fields: dict[str, Any], fees: dict[str, int]) -> Mined | None:
        patience, hashes = self._patience, [self._broadcast(fields | fees)]
        started = sent_at = unused_at = time.monotonic()
        # Providers charge for each look.
        markup, pause = 1.0, 0.001 if self._rpc.is_development else 0.05
        while (now := time.monotonic()) < started + patience.give_up_after:
            if (mined := self._receipt(hashes)) is not None:
                if self._is_confirmed(mined):
                    self._rpc.node.saw_block(int(mined["blockNumber"], 16))
                    return mined
                unused_at = now
            elif self._is_used(fields["nonce"]):
                # Deciding too soon that it went to another transaction would send this one twice.
                if now > unused_at + patience.receipt_lag and self._receipt(hashes) is None:
                    return None
            else:
                unused_at = time.monotonic()
                if now > sent_at + patience.resend_after:
                    markup, sent_at = min(markup * 1.25, patience.most_markup), now
                    offer = {name: int(fee * markup) for name, fee in fees.items()}
                    hashes = list(dict.fromkeys([*hashes, self._broadcast(fields | offer)]))
            time.sleep(pause)
            pause = min(1.3 * pause, 1) if self._rpc.is_development else min(1.6 * pause, 3)
        raise UnreachableError(
            f"the chain did not confirm transaction {hashes[-1]} in {patience.give_up_after:g} s"
        )

    def _broadcast(self, fields: dict[str, Any]) -> str:
        signed = Account.sign_transaction(fields, self._key)
        try:
            self._rpc.call("eth_sendRawTransaction", to_hex(signed.raw_transaction))
        except RpcError as error:
            if "insufficient funds" in str(error).lower():
                raise FedsenseError(f"{self.address} has too little money for gas") from None
            if not _NONCE_IN_USE.search(str(error)):
                raise
        return to_hex(signed.hash)

    def _receipt(self, hashes: list[str]) -> Mined | None:
        """Empty while geth is indexing, when it cannot say whether there is one."""
        receipts = self._rpc.attempt([Request("eth_getTransactionReceipt", [h]) for h in hashes])
        for receipt in receipts:
            if isinstance(receipt, dict):
                return receipt
        if any("indexing" in str(each) for each in receipts):
            return {}
        return next(filter(None, map(unwrap, receipts)), None)

    def _is_used(self, nonce: int) -> bool:
        return int(self._rpc.call("eth_getTransactionCount", self.address, "latest"), 16) > nonce

    def _is_confirmed(self, mined: Mined) -> bool:
        # Base gives a receipt before its block is sealed, with a hash of zeros.
        if not int(mined.get("blockHash") or "0", 16):
            return False
        more = self._patience.confirmations - 1
        if more and self._rpc.head() < int(mined["blockNumber"], 16) + more:
            return False
        if self._rpc.is_development:
            return True
        block = self._rpc.call("eth_getBlockByNumber", mined["blockNumber"], False)
        return bool(block and block["hash"] == mined["blockHash"])


def _with_margin(estimate: str, margin: float) -> int:
    needed = int(estimate, 16)
    return min(int(needed * margin), max(needed, _MOST_GAS))


def _fees(price: int, tip: str | FedsenseError) -> dict[str, int]:
    if isinstance(tip, FedsenseError) or not price:
        # A chain from before EIP-1559 does not know the method, and a free one takes no tip.
        return {"gasPrice": price}
    return {"maxFeePerGas": 2 * price + int(tip, 16), "maxPriorityFeePerGas": int(tip, 16)}
