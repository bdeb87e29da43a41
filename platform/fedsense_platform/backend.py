"""One process's connections to the platform's services, and what it caches from them."""

from contextlib import ExitStack
from functools import lru_cache

from sqlalchemy import Update, select, update

from fedsense.errors import FedsenseError, NotFoundError
from fedsense.round.rulebook import Rulebook
from fedsense.spec.published import Spec
from fedsense.wire.messages import Domain
from fedsense.wire.sealing import SealingKey
from fedsense.wire.signing import Signer
from fedsense_chain.events import Event
from fedsense_chain.ipfs import IpfsStore
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Deployment, Operator, Publication, Task
from fedsense_platform.rounds.objects import Objects
from fedsense_platform.rounds.signals import Signals
from fedsense_platform.settings import Settings


class RewoundError(FedsenseError):
    """The chain no longer holds a block that this platform wrote."""


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url)
        self.signals = Signals(settings.redis_url)
        ipfs = IpfsStore(settings.ipfs_url, settings.ipfs_token or None, offline=True)
        self.objects = Objects(self.db, ipfs)
        self.coordinator = Signer(settings.relayer_secret())
        deployment = self.deployment()
        self.domain = Domain(chain_id=deployment.chain_id, contract=deployment.contract)
        self.ledger = Ledger(settings.chain_url, deployment.contract)
        self._relayer = Relayer(self.ledger, self.coordinator, _RelayerLock(self.signals))
        self.spec = lru_cache(1024)(self._spec)
        self.rulebook = lru_cache(64)(lambda task_id: Rulebook(self.spec(task_id)))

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

    def relayer(self) -> Relayer:
        """Refuses while the chain lacks this platform's last block, so nothing is paid twice."""
        deployment = self.deployment()
        block = self.ledger.block(deployment.last_block)
        if block is None or block.hash != deployment.last_block_hash:
            raise RewoundError(
                f"the chain has lost block {deployment.last_block}, which this platform wrote. "
                "Nothing more is paid until the chain is restored"
            )
        return self._relayer

    def _spec(self, task_id: int) -> Spec:
        return Spec.parse(self.objects.read(self.task(task_id).spec))


def note_block(event: Event) -> Update:
    """The statement that remembers an event's block as the last one written."""
    return (
        update(Deployment)
        .where(Deployment.last_block < event.block)
        .values(last_block=event.block, last_block_hash=event.block_hash)
    )


class _RelayerLock(ExitStack):
    """Can be entered again and again, by one thread at a time."""

    def __init__(self, signals: Signals) -> None:
        super().__init__()
        self._signals = signals

    def __enter__(self) -> "_RelayerLock":
        self.enter_context(self._signals.lock("relayer"))
        return self
