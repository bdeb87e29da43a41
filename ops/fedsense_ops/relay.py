"""Sending disputes and claims to the contract, with the platform's gas or that of any key.

Each outcome is read from the chain, since a platform's word is not trusted.
"""

from pathlib import Path
from typing import TypeVar

from fedsense.api import Dispute
from fedsense.errors import BadInputError, FedsenseError
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Claim
from fedsense_auditor import disputes
from fedsense_auditor.keys import KeyFile, read_signer
from fedsense_auditor.sums import first_wrong_chunk
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import ChallengeKey
from fedsense_chain.relayer import Relayer
from fedsense_client import Platform
from fedsense_ops.operators import connect
from fedsense_ops.record_location import RecordLocation
from fedsense_ops.record_sources import ledger_at, store_at

_Outcome = TypeVar("_Outcome")


def own_relayer(ledger: Ledger, gas_key: Path) -> Relayer:
    signer = read_signer(gas_key)
    if not ledger.has_gas(signer.address):
        raise BadInputError(f"{signer.address} has no gas on this chain")
    return Relayer(ledger, signer)


class Relay:
    def __init__(self, home: Path, where: RecordLocation, gas_key: Path | None) -> None:
        self._home, self._where, self._gas_key = home, where, gas_key
        self.ledger = ledger_at(home, where)

    def claim(self, signed: Claim) -> int:
        """The amount that was paid out."""
        before = self.ledger.earnings(signed.earner, signed.operators)
        if not before.unclaimed:
            return 0
        self._sender().claim(signed)
        after = self.ledger.earnings(signed.earner, signed.operators)
        return _relayed(after.claimed - before.claimed)

    def dispute_receipt(self, receipt: Receipt) -> Dispute:
        if isinstance(sender := self._sender(), Relayer):
            disputes.advance_receipt_dispute(sender, receipt)
        else:
            sender.dispute(receipt)
        return _relayed(disputes.receipt_dispute(self.ledger, receipt))

    def challenge_sum(self, auditor: KeyFile, task: int, number: int, chunk: int | None) -> Dispute:
        """Goes on with the auditor's challenge, or makes one: by default of a wrong chunk."""
        ledger, sender, signer = self.ledger, self._sender(), auditor.signer
        if (made := ledger.challenge(task, number, signer.address)).made_at:
            chunk = made.chunk
        elif chunk is None:
            store = store_at(self._home, self._where)
            chunk = first_wrong_chunk(ledger, store, task, number, auditor.task_key(ledger, task))
        signed = disputes.sign_sum_challenge(ledger, signer, task=task, round=number, chunk=chunk)
        if isinstance(sender, Relayer):
            disputes.advance_sum_challenge(sender, signed)
        else:
            sender.challenge(signed)
        key = ChallengeKey(task=task, round=number, auditor=signer.address)
        return _relayed(disputes.sum_dispute(ledger, key))

    def _sender(self) -> Relayer | Platform:
        if self._gas_key is not None:
            return own_relayer(self.ledger, self._gas_key)
        if self._where.rpc and not self._where.url:
            raise BadInputError(
                "with no platform to relay it, this needs a key with gas in --gas-key"
            )
        return connect(self._home, self._where.url)


def _relayed(outcome: _Outcome | None) -> _Outcome:
    if not outcome:
        raise FedsenseError("the platform did not relay it: send it yourself, with --gas-key")
    return outcome
