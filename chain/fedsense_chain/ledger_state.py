"""Reading the ledger's view functions, and the chain's blocks. `Ledger` adds the events."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import requests

from fedsense.errors import BadInputError
from fedsense.rules.evidence import Evidence
from fedsense.wire.cid import cid_to_bytes
from fedsense.wire.messages import Domain
from fedsense_chain.abi import LEDGER, TOKEN, Interface
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.node_limits import MOST_BLOCKS_BEHIND
from fedsense_chain.records import (
    Account,
    ChallengeKey,
    ChallengeState,
    Earnings,
    Share,
    TaskState,
)
from fedsense_chain.releases import is_released, is_released_creation
from fedsense_chain.rpc import Request, Rpc, can_pay, from_hex, to_hex

# About 5 million gas, which any node allows a call.
_ACCOUNTS_PER_CALL = 2000


class Block(NamedTuple):
    number: int
    hash: str
    time: int


class LedgerState:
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
        """Whether the deployed code is, byte for byte, what a release has shipped."""
        return is_released(from_hex(self.rpc.call("eth_getCode", self.address, self.rpc.latest())))

    def creation_is_ours(self) -> bool | None:
        """Other creation code could leave our code behind, and any balances it liked.

        None if the node has dropped the block that would tell.
        """
        from web3.utils.address import get_create_address

        number = self.deployed_block
        try:
            block = self._block(number, transactions=True)
        except RpcError:
            block = None
        if block is None:
            return None if number <= self.block_number() else False
        # A contract's address follows from its creator and nonce, so no old receipt is needed.
        return any(
            get_create_address(each["from"], cast(Any, int(each["nonce"], 16))).lower()
            == self.address
            for each in block["transactions"]
            if each.get("to") is None and is_released_creation(from_hex(each.get("input", "")))
        )

    def block_number(self) -> int:
        return self.rpc.head()

    def block(self, number: int | None = None) -> Block | None:
        """None if the node has no such block, even after the time by which a server may lag."""
        if (found := self._block(number, transactions=False)) is None:
            return None
        return Block(int(found["number"], 16), found["hash"], int(found["timestamp"], 16))

    def has_gas(self, address: str) -> bool:
        return can_pay(self.rpc, address)

    def gas_used(self, transactions: Sequence[str]) -> list[int]:
        """0 for a transaction that the node does not know, as geth does not an old one."""
        return [int(each["gasUsed"], 16) if each else 0 for each in self._receipts(transactions)]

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
        method, params = _call(address, interface.call(function, *arguments), self._tag(block))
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
        tag = self._tag(block)
        answers = iter(self.rpc.batch([_call(self.address, data, tag) for data in calls]))
        found = []
        for _ in operators:
            held: dict[str, Account] = {}
            for group in groups:
                clock, packed = LEDGER.result("accounts", from_hex(next(answers)))
                held.update(zip(group, map(_unpack_account, packed), strict=True))
            found.append((clock, held))
        return found

    def _block(self, number: int | None, *, transactions: bool) -> Any:
        for _ in self.rpc.while_lagging():
            if found := self.rpc.call("eth_getBlockByNumber", self._tag(number), transactions):
                if number is not None:
                    self.rpc.node.saw_block(number)
                return found
            if number is not None and abs(number - self.block_number()) > MOST_BLOCKS_BEHIND:
                break
        return None

    def _receipts(self, transactions: Sequence[str]) -> list[Any]:
        wanted = [Request("eth_getTransactionReceipt", [each]) for each in transactions]
        return [None if isinstance(each, RpcError) else each for each in self.rpc.attempt(wanted)]

    def _tag(self, block: int | None) -> str:
        return self.rpc.latest() if block is None else hex(block)


def _call(address: str, data: bytes, tag: str) -> Request:
    return Request("eth_call", [{"to": address, "data": to_hex(data)}, tag])


def _unpack_account(packed: int) -> Account:
    evidence = Evidence(
        clock=(packed >> 144) % 2**32, good=(packed >> 176) % 2**40, bad=packed >> 216
    )
    return Account(earned=packed % 2**72, claimed=(packed >> 72) % 2**72, evidence=evidence)
