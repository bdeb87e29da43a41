"""Reading a deployed ledger. It needs no key, and only the methods in `rpc.READ_METHODS`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import requests

from fedsense.errors import BadInputError
from fedsense.rules.evidence import Evidence
from fedsense.wire.cid import cid_to_bytes
from fedsense.wire.messages import Domain
from fedsense_chain.abi import LEDGER, TOKEN, Interface
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.events import (
    KINDS,
    Event,
    RoundEvent,
    SettledRound,
    TaskEvent,
    TaskPublished,
    event_from_log,
    settled_rounds,
)
from fedsense_chain.records import (
    Account,
    ChallengeKey,
    ChallengeState,
    Earnings,
    Share,
    TaskState,
)
from fedsense_chain.rpc import Request, Rpc, from_hex, to_hex

_Kind = TypeVar("_Kind", bound=Event)

# About 5 million gas, which any node allows a call.
_ACCOUNTS_PER_CALL = 2000


class Block(NamedTuple):
    number: int
    hash: str
    time: int


class Ledger:
    """Safe to share between threads. Where `block` is None, a read is of the latest one."""

    def __init__(
        self,
        url: str,
        contract: str,
        *,
        session: requests.Session | None = None,
        timeout: float = 120,
    ) -> None:
        self.rpc = Rpc(url, session=session, timeout=timeout)
        self.address = contract.lower()

    @cached_property
    def domain(self) -> Domain:
        return Domain(chain_id=int(self.rpc.call("eth_chainId"), 16), contract=self.address)

    @cached_property
    def token(self) -> str:
        return str(self.view("token"))

    @cached_property
    def deployed_block(self) -> int:
        return int(self.view("deployedBlock"))

    def code_is_ours(self) -> bool:
        """Whether the deployed code is, byte for byte, what this version ships."""
        return from_hex(self.rpc.call("eth_getCode", self.address, "latest")) == LEDGER.runtime

    def creation_is_ours(self) -> bool | None:
        """Other creation code could leave our code behind, and any balances it liked.

        None if the node has dropped the block that would tell.
        """
        block = self.rpc.call("eth_getBlockByNumber", _tag(self.deployed_block), True)
        if block is None:
            return None if self.deployed_block <= self.block_number() else False
        ours = to_hex(LEDGER.creation(self.token))
        return any(
            self.rpc.call("eth_getTransactionReceipt", each["hash"])["contractAddress"].lower()
            == self.address
            for each in block["transactions"]
            if each["to"] is None and each["input"] == ours
        )

    def block_number(self) -> int:
        return int(self.rpc.call("eth_blockNumber"), 16)

    def block(self, number: int | None = None) -> Block | None:
        found = self.rpc.call("eth_getBlockByNumber", _tag(number), False)
        if found is None:
            return None
        return Block(int(found["number"], 16), found["hash"], int(found["timestamp"], 16))

    def has_gas(self, address: str) -> bool:
        return int(self.rpc.call("eth_getBalance", address, "latest"), 16) > 0

    def gas_used(self, transactions: Sequence[str]) -> list[int]:
        wanted = [Request("eth_getTransactionReceipt", [each]) for each in transactions]
        return [int(receipt["gasUsed"], 16) for receipt in self.rpc.batch(wanted)]

    def task_count(self) -> int:
        return int(self.view("taskCount"))

    def task(self, task: int, block: int | None = None) -> TaskState:
        if 0 < task < 2**32:
            try:
                return TaskState(**self.view("taskState", task, block=block))
            except RevertError:
                pass
        raise BadInputError(f"there is no task {task} on this ledger")

    def task_of(self, operator: str, spec: str) -> int | None:
        """The task as which an operator published the spec with this CID."""
        return int(self.view("taskOf", operator, cid_to_bytes(spec)[4:])) or None

    def refundable(self, task: int) -> tuple[int, int]:
        """The escrow and the bond that were due to the operator as of the latest block."""
        escrow, bond = self.view("refundable", task)
        return escrow, bond

    def is_auditor(self, task: int, auditor: str) -> bool:
        return bool(self.view("isAuditor", task, auditor))

    def challenge(self, task: int, round: int, auditor: str) -> ChallengeState:
        key = ChallengeKey(task=task, round=round, auditor=auditor)
        return ChallengeState(**self.view("challengeState", key))

    def share(self, task: int, participant: str) -> Share:
        return Share(self.view("shares", task, participant))

    def claim_nonce(self, earner: str) -> int:
        return int(self.view("claimNonces", earner))

    def balance(self, owner: str) -> int:
        return int(self.token_view("balanceOf", owner))

    def accounts(
        self, operator: str, participants: Sequence[str], block: int | None = None
    ) -> dict[str, Account]:
        return self._accounts([operator], participants, block)[0][1]

    def evidence(
        self, operators: Sequence[str], participants: Sequence[str], block: int | None = None
    ) -> dict[str, dict[str, Evidence]]:
        """By operator and participant, faded to that operator's clock, in one round trip."""
        found = self._accounts(operators, participants, block)
        return {
            operator: {address: account.evidence.at(clock) for address, account in held.items()}
            for operator, (clock, held) in zip(operators, found, strict=True)
        }

    def earnings(self, earner: str, operators: Sequence[str]) -> Earnings:
        held = [accounts[earner] for _, accounts in self._accounts(operators, [earner], None)]
        return Earnings(
            earned=sum(each.earned for each in held), claimed=sum(each.claimed for each in held)
        )

    def events(
        self,
        kind: type[_Kind],
        *,
        task: int | None = None,
        round: int | None = None,
        first_block: int | None = None,
        last_block: int | None = None,
    ) -> list[_Kind]:
        """Events of a kind, or of a family such as `Event` or `TaskEvent`, oldest first."""
        family = Event if task is None else TaskEvent if round is None else RoundEvent
        names = [
            name
            for name, each in KINDS.items()
            if issubclass(each, kind) and issubclass(each, family)
        ]
        numbers = [] if task is None else [task] if round is None else [task, round]
        topics = [list(map(LEDGER.topic, names)), *(to_hex(each.to_bytes(32)) for each in numbers)]
        if first_block is None:
            first_block = self.deployed_block if task is None else self.task(task).published_block
        if last_block is None:
            last_block = self.block_number()
        events = map(event_from_log, self._logs(topics, first_block, last_block))
        return [event for event in events if isinstance(event, kind)]

    def publication(self, task: int) -> TaskPublished:
        block = self.task(task).published_block
        return self.events(TaskPublished, task=task, first_block=block, last_block=block)[0]

    def rounds(self, task: int, last_block: int | None = None) -> list[SettledRound]:
        return settled_rounds(self.events(RoundEvent, task=task, last_block=last_block))

    def round(self, task: int, round: int) -> SettledRound | None:
        """None until the round is settled."""
        return next(iter(settled_rounds(self.events(RoundEvent, task=task, round=round))), None)

    def view(self, function: str, *arguments: object, block: int | None = None) -> Any:
        return self._view(LEDGER, self.address, function, arguments, block)

    def token_view(self, function: str, *arguments: object) -> Any:
        return self._view(TOKEN, self.token, function, arguments, None)

    def _view(
        self,
        interface: Interface,
        address: str,
        function: str,
        arguments: Sequence[object],
        block: int | None,
    ) -> Any:
        method, params = _call(address, interface.call(function, *arguments), block)
        return interface.result(function, from_hex(self.rpc.call(method, *params)))

    def _accounts(
        self, operators: Sequence[str], participants: Sequence[str], block: int | None
    ) -> list[tuple[int, dict[str, Account]]]:
        """Each operator's clock and accounts."""
        starts = range(0, max(len(participants), 1), _ACCOUNTS_PER_CALL)
        groups = [participants[at : at + _ACCOUNTS_PER_CALL] for at in starts]
        if block is None and len(groups) > 1:
            block = self.block_number()
        calls = [LEDGER.call("accounts", each, group) for each in operators for group in groups]
        answers = iter(self.rpc.batch([_call(self.address, data, block) for data in calls]))
        found = []
        for _ in operators:
            held: dict[str, Account] = {}
            for group in groups:
                clock, packed = LEDGER.result("accounts", from_hex(next(answers)))
                held.update(zip(group, map(_unpack_account, packed), strict=True))
            found.append((clock, held))
        return found

    def _logs(self, topics: Sequence[object], first: int, last: int) -> Iterator[dict[str, Any]]:
        """Providers word their limits on ranges differently, so any refusal halves the range."""
        span = last - first + 1
        while first <= last:
            end = min(first + span - 1, last)
            blocks = {"fromBlock": hex(first), "toBlock": hex(end)}
            try:
                logs = self.rpc.call(
                    "eth_getLogs", {"address": self.address, "topics": topics, **blocks}
                )
            except RpcError:
                if end == first:
                    raise
                span = (end - first + 1) // 2
            else:
                yield from logs
                first = end + 1


def _tag(block: int | None) -> str:
    return "latest" if block is None else hex(block)


def _call(address: str, data: bytes, block: int | None) -> Request:
    return Request("eth_call", [{"to": address, "data": to_hex(data)}, _tag(block)])


def _unpack_account(packed: int) -> Account:
    evidence = Evidence(
        clock=(packed >> 144) % 2**32, good=(packed >> 176) % 2**40, bad=packed >> 216
    )
    return Account(earned=packed % 2**72, claimed=(packed >> 72) % 2**72, evidence=evidence)
