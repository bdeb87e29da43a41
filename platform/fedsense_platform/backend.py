"""One process's connections to the platform's services, and what it caches from them."""

import shutil
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import TypeVar

from redis import RedisError
from sqlalchemy import select

from fedsense.errors import BadInputError, NotFoundError, UnreachableError
from fedsense.round.report import Report
from fedsense.rules.checks import MethodState
from fedsense.rules.validation_losses import LossEvaluator, evaluate_locally
from fedsense.spec.published import Spec
from fedsense.task.methods import load_methods
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain, Receipt
from fedsense.wire.signatures import Signer
from fedsense_chain.events import Event
from fedsense_chain.ledger import Ledger
from fedsense_chain.pins import IpfsNode
from fedsense_chain.relayer import Relayer
from fedsense_chain.sender import Patience
from fedsense_platform.db.database import Database
from fedsense_platform.db.journal import TransactionJournal
from fedsense_platform.db.schema import expect_our_tables
from fedsense_platform.db.tables import Assignment, Deployment, Member, Operator, Publication, Task
from fedsense_platform.objects import Objects
from fedsense_platform.settings import Settings
from fedsense_platform.signals import Signals

_Kind = TypeVar("_Kind", bound=Event)

# A block that the chain cannot save would be a lost block, which halts all payments.
_ROOM_FOR_A_BLOCK = 50_000_000


class RewoundError(UnreachableError):
    """The chain no longer holds a block that this platform wrote."""


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url)
        expect_our_tables(self.db)
        self.signals = Signals(settings.redis_url)
        self.ipfs = IpfsNode(settings.ipfs_url, settings.ipfs_token or None, offline=True)
        self.objects = Objects(self.db, self.ipfs)
        self.coordinator = Signer(settings.relayer_secret())
        deployment = self.deployment()
        if deployment.coordinator != self.coordinator.address:
            raise BadInputError(
                f"{settings.home / 'keys' / 'relayer'} is not the key of this platform's relayer, "
                f"{deployment.coordinator}: copy that file from the first home, or from a backup"
            )
        self.domain = Domain(chain_id=deployment.chain_id, contract=deployment.contract)
        self.ledger = Ledger(settings.chain_url, deployment.contract)
        if "chain" not in settings.external:
            self.ledger.rpc.node.is_development = True
        lock = _RelayerLock(self.signals)
        self.journal = TransactionJournal(self.db)
        self._relayer = Relayer(
            self.ledger, self.coordinator, lock, patience(settings), self.journal
        )
        self.spec = lru_cache(1024)(self._spec)
        self.report = lru_cache(4)(lambda cid: Report.parse(self.objects.get(cid)))
        self.methods = lru_cache(64)(lambda task_id: load_methods(self.spec(task_id)))

    def deployment(self) -> Deployment:
        with self.db.reading() as session:
            return session.scalars(select(Deployment)).one()

    def task(self, task_id: int) -> Task:
        with self.db.reading() as session:
            task = session.get(Task, task_id)
        if task is None:
            raise NotFoundError(f"there is no task {task_id}")
        return task

    def task_key(self, task: Task) -> SealingKey:
        with self.db.reading() as session:
            return SealingKey(session.get_one(Publication, task.spec).task_key)

    def operator_key(self, address: str) -> Signer:
        with self.db.reading() as session:
            return Signer(session.get_one(Operator, address).secret)

    def latest_report(self, task: Task) -> Report | None:
        return self.report(task.head) if task.settled else None

    def public_state(self, task: Task) -> dict[str, MethodState]:
        report = self.latest_report(task)
        return report.outcome.decision.tallies if report else {}

    def unsettled_receipts(self, task: Task) -> list[Receipt]:
        """All that are known for its next round to settle, in order."""
        assigned = select(Assignment.receipt).filter_by(task_id=task.id, round=task.settled + 1)
        recalled = select(Member.recalled_receipt).filter_by(task_id=task.id)
        with self.db.reading() as session:
            found = {*session.scalars(assigned), *session.scalars(recalled)}
        receipts = (Receipt.parse(each) for each in found if each)
        unsettled = (each for each in receipts if each.submission.round == task.settled + 1)
        return sorted(unsettled, key=lambda each: each.number)

    def loss_evaluator(self, task: Task) -> LossEvaluator:
        """A worker's backend spreads this over all the workers."""
        return evaluate_locally

    def relayer(self) -> Relayer:
        """Refuses while the chain lacks this platform's last block, so nothing is paid twice."""
        self._expect_room()
        self.expect_whole_chain()
        return self._relayer

    def expect_whole_chain(self) -> None:
        if not self.chain_is_whole():
            self.signals.queue_resend()
            raise RewoundError(
                f"the chain has lost block {self.deployment().last_block}, which this platform "
                "wrote. Nothing more is paid until a worker has sent it again"
            )

    def chain_is_whole(self) -> bool:
        deployment = self.deployment()
        block = self.ledger.block(deployment.last_block)
        return block is not None and block.hash == deployment.last_block_hash

    def gas_money(self) -> int:
        return int(self.ledger.rpc.call("eth_getBalance", self.coordinator.address, "latest"), 16)

    def deep_block(self) -> int:
        """The latest block that the chain is trusted not to replace, as its node now shows it."""
        return max(self.ledger.block_number() - self.settings.confirmations + 1, 0)

    def confirmed_block(self) -> int:
        """The same, but never before this platform's last write, which a node may lag behind."""
        return max(self.deep_block(), self.deployment().last_block)

    def confirmed(self, event: _Kind) -> _Kind:
        """Sending waits for confirmations, but an event that is found after a crash may lack them.

        To index it too soon would let an ordinary change of blocks halt all payments.
        """
        if self.settings.confirmations > 1:
            deep_enough = event.block <= self.confirmed_block()
            block = self.ledger.block(event.block)
            if not deep_enough or block is None or block.hash != event.block_hash:
                raise UnreachableError(f"the chain has not yet confirmed {event.transaction}")
        return event

    def _expect_room(self) -> None:
        folder = self.settings.chain_data
        is_ours = "chain" not in self.settings.external and folder.exists()
        if is_ours and shutil.disk_usage(folder).free < _ROOM_FOR_A_BLOCK:
            raise UnreachableError(
                "the platform's disk is full. Nothing is written to its chain until "
                f"{_ROOM_FOR_A_BLOCK // 10**6} MB are free"
            )

    def _spec(self, task_id: int) -> Spec:
        return Spec.parse(self.objects.read(self.task(task_id).spec))


def patience(settings: Settings) -> Patience:
    return Patience(settings.confirmations, settings.resend_after, settings.give_up_after)


class _RelayerLock(ExitStack):
    """Can be entered again and again, by one thread at a time."""

    def __init__(self, signals: Signals) -> None:
        super().__init__()
        self._signals = signals

    def __enter__(self) -> "_RelayerLock":
        # A challenge must be answered without Redis too. Nonces keep calls from running twice.
        with suppress(RedisError):
            self.enter_context(self._signals.lock("relayer"))
        return self
