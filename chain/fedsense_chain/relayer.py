"""Writing to a ledger. The relayer's key pays the gas, and others authorise by signature."""

from contextlib import suppress
from time import time
from typing import NamedTuple, TypeVar

from fedsense.errors import BadInputError
from fedsense.wire import signatures
from fedsense.wire.amounts import format_amount
from fedsense.wire.signatures import Claim, Signer
from fedsense_chain.abi import LEDGER, TOKEN
from fedsense_chain.errors import ConflictError, RevertError
from fedsense_chain.events import (
    AuditorGranted,
    Claimed,
    Event,
    Refunded,
    RoundSettled,
    TaskPublished,
    event_from_log,
)
from fedsense_chain.ledger import Ledger
from fedsense_chain.pages import PAGE, pack_pages, root_of, terms_hash
from fedsense_chain.records import Settlement, Status, Terms
from fedsense_chain.sender import Journal, Lock, Patience, Sender

_Kind = TypeVar("_Kind", bound=Event)

_UNLIMITED = 2**256 - 1
# Well above what a settlement uses, so that a development chain is spared an estimate.
_SETTLEMENT_GAS, _ENTRY_GAS = 300_000, 40_000
# Refusals that may only mean that the chain's last block is old.
_TOO_EARLY = {
    "FaultsDisputesNotOver",
    "ReceiptsNotOverdue",
    "SumsNotOverdue",
    "TasksNothingToRefund",
}
_IDLE_SECONDS = 60
# Refusals that mean that another attempt at the same settlement came first.
_OVERTAKEN = {"RoundsNotOpen", "RoundsOutOfOrder", "TasksNotRunning"}


class Transaction(NamedTuple):
    hash: str
    gas_used: int
    events: list[Event]

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        return [event for event in self.events if isinstance(event, kind)]

    def one(self, kind: type[_Kind]) -> _Kind:
        return self.all(kind)[0]


class Settled(NamedTuple):
    event: RoundSettled
    # Of all the round's pages, whichever attempt sent them.
    gas_used: int
    transactions: list[str]


class Relayer:
    """Every call waits until it is mined, and is safe to repeat after a crash.

    Threads may share a relayer. Processes with the same key must pass the same `lock`, such as a
    `filelock.FileLock`.
    """

    def __init__(
        self,
        ledger: Ledger,
        signer: Signer,
        lock: Lock | None = None,
        patience: Patience | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.ledger = ledger
        self.address = signer.address
        self.sender = Sender(ledger.rpc, signer, lock, patience, journal)

    def mint(self, owner: str, amount: int) -> None:
        """For the deployer of a development token. Unlike the other calls, it adds each time."""
        self.sender.send(self.ledger.token, TOKEN.call("mint", owner, amount), gas=100_000)

    def publish(self, operator: Signer, terms: Terms) -> TaskPublished:
        """The operator must hold the escrow and the bond, and the relayer be the coordinator."""
        task = self.ledger.task_of(terms.operator, terms.spec)
        if task is None:
            self.allow(operator, terms.escrow + terms.bond)
            digest = terms_hash(terms)
            signature = signatures.sign_publication(operator, self.ledger.domain, terms_hash=digest)
            return self.transact("publish", terms, signature).one(TaskPublished)
        published = self.ledger.publication(task)
        if published.terms != terms:
            raise ConflictError(f"this spec is already task {task}, on other terms")
        return published

    def top_up(self, operator: Signer, task: int, rounds: int) -> None:
        """Raise the task's total of rounds to `rounds`."""
        state = self.ledger.task(task)
        if rounds != state.rounds:
            self.allow(operator, (rounds - state.rounds) * state.reward)
            signature = signatures.sign_top_up(
                operator, self.ledger.domain, task=task, rounds=rounds
            )
            self.transact("topUp", task, rounds, signature)

    def grant_auditor(
        self, operator: Signer, task: int, *, auditor: str, public_key: str, sealed_key: bytes
    ) -> AuditorGranted:
        grant = self.ledger.grant(task, auditor)
        if grant and grant.public_key == public_key:
            return grant
        signature = signatures.sign_grant(
            operator,
            self.ledger.domain,
            task=task,
            auditor=auditor,
            public_key=public_key,
            sealed_key=sealed_key,
        )
        sent = self.transact("grantAuditor", task, auditor, public_key, sealed_key, signature)
        return sent.one(AuditorGranted)

    def settle(self, settlement: Settlement) -> Settled:
        """Record a round, or whatever an earlier attempt left of it.

        Raises `ConflictError` if the chain holds all or part of a different settlement.
        """
        pages = pack_pages(settlement.entries)
        # A round of one page is sent without a look at the chain, since it is nearly always new.
        done = 0 if len(pages) == 1 else self._pages_done(settlement, pages)
        sent: list[Transaction] = []
        while done < len(pages):
            try:
                sent.append(self._send_page(settlement, pages, done))
                done += 1
            except RevertError as error:
                before, done = done, self._pages_done(settlement, pages)
                if error.name not in _OVERTAKEN or done <= before:
                    raise
        if len(sent) == len(pages):
            gas_used = sum(each.gas_used for each in sent)
            return Settled(sent[-1].one(RoundSettled), gas_used, [each.hash for each in sent])
        return self._settled_earlier(settlement, pages)

    def claim(self, claim: Claim) -> int:
        """The amount paid out. A claim is good once, so a repeat is refused."""
        sent = self.transact("claim", claim.earner, claim.payout, claim.operators, claim.signature)
        return sum(event.amount for event in sent.all(Claimed))

    def refund(self, task: int) -> Refunded | None:
        """Return to the operator whatever escrow and bond are due by now, if any."""
        state = self.ledger.task(task)
        if state.status == Status.RUNNING or state.escrow + state.bond == 0:
            return None
        try:
            return self.transact("refund", task).one(Refunded)
        except RevertError as error:
            if error.name == "TasksNothingToRefund":
                return None
            raise

    def allow(self, owner: Signer, amount: int) -> None:
        """Let the ledger take tokens from `owner`. It takes only what `owner` also signs for."""
        if self.needs_permit(owner.address, amount):
            self.permit(owner.address, sign_permit(self.ledger, owner), gas=150_000)

    def needs_permit(self, owner: str, amount: int) -> bool:
        """Refuses an owner who lacks the amount."""
        ledger = self.ledger
        if (balance := ledger.balance(owner)) < amount:
            raise BadInputError(
                f"{owner} has {format_amount(balance)} tokens, and needs {format_amount(amount)}"
            )
        return bool(ledger.token_view("allowance", owner, ledger.address) < amount)

    def permit(self, owner: str, signature: str, gas: int | None = None) -> None:
        r, s, v = signature[:64], signature[64:128], int(signature[128:], 16)
        permit = TOKEN.call("permit", owner, self.ledger.address, *[_UNLIMITED] * 2, v, r, s)
        # Another thread may have sent the same permit. If none did, taking the tokens will say so.
        with suppress(RevertError):
            self.sender.send(self.ledger.token, permit, gas)

    def transact(self, function: str, *arguments: object, gas: int | None = None) -> Transaction:
        """Any function of the ledger, by its name in Solidity."""
        address, data = self.ledger.address, LEDGER.call(function, *arguments)
        try:
            mined = self.sender.send(address, data, gas)
        except RevertError as error:
            if error.name not in _TOO_EARLY or not self._may_be_idle():
                raise
            self.sender.make_block()
            mined = self.sender.send(address, data, gas)
        events = [event_from_log(log) for log in mined["logs"] if log["address"].lower() == address]
        return Transaction(mined["transactionHash"], int(mined["gasUsed"], 16), events)

    def _may_be_idle(self) -> bool:
        """Otherwise the chain knows the time, and a block of our own would be gas for nothing."""
        if self.ledger.rpc.is_development:
            return True
        latest = self.ledger.block()
        return latest is None or abs(time() - latest.time) > _IDLE_SECONDS

    def _send_page(self, settlement: Settlement, pages: list[bytes], index: int) -> Transaction:
        first = index * PAGE
        gas = _SETTLEMENT_GAS + _ENTRY_GAS * min(len(settlement.entries) - first, PAGE)
        place = (settlement.task, settlement.round, first, pages[index])
        if index < len(pages) - 1:
            return self.transact("recordPage", *place, settlement.outcome.void, gas=gas)
        return self.transact("settle", *place, settlement.outcome, gas=gas)

    def _pages_done(self, settlement: Settlement, pages: list[bytes]) -> int:
        state = self.ledger.task(settlement.task)
        if state.round > settlement.round:
            return len(pages)
        if state.round < settlement.round or state.recorded == 0:
            return 0
        done = state.recorded // PAGE
        begun = (state.recorded_root, state.recorded_void)
        if done >= len(pages) or begun != (root_of(pages[:done]), settlement.outcome.void):
            raise ConflictError(f"round {settlement.round} is partly settled with other entries")
        return done

    def _settled_earlier(self, settlement: Settlement, pages: list[bytes]) -> Settled:
        found = self.ledger.round(settlement.task, settlement.round)
        if not found or (found.packed_pages, found.end.outcome) != (pages, settlement.outcome):
            raise ConflictError(f"round {settlement.round} is already settled differently")
        return Settled(found.end, sum(self.ledger.gas_used(found.transactions)), found.transactions)


def sign_permit(ledger: Ledger, owner: Signer) -> str:
    """What `Relayer.permit` takes, from a key that has tokens but no gas."""
    return signatures.sign_permit(
        owner,
        bytes.fromhex(ledger.token_view("DOMAIN_SEPARATOR")),
        spender=ledger.address,
        value=_UNLIMITED,
        nonce=ledger.token_view("nonces", owner.address),
        deadline=_UNLIMITED,
    )
