"""A home's record, read straight from its chain, IPFS node and database."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedsense.errors import NotFoundError, UnreachableError
from fedsense.wire.encryption import SealingKey
from fedsense_chain.content import ContentStore
from fedsense_chain.ledger import Ledger
from fedsense_chain.rpc import Rpc

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings


@dataclass(frozen=True)
class HomeRecord:
    """A home's chain and IPFS node, which answer whether or not its web server and workers do."""

    settings: "Settings"

    @classmethod
    def of(cls, home: Path) -> "HomeRecord":
        from fedsense_ops.home import has_platform
        from fedsense_platform.settings import Settings

        if not has_platform(home):
            raise UnreachableError(
                f"{home} has no platform: start one with `fedsense up`, or give --url"
            )
        return cls(Settings.load(home))

    def ledger(self) -> Ledger:
        from sqlalchemy import select

        from fedsense_platform.db.database import Database
        from fedsense_platform.db.tables import Deployment

        ledger_url = self.settings.chain_url
        try:
            Rpc(ledger_url).call("eth_chainId")
        except UnreachableError as error:
            raise UnreachableError(f"{error}: start it with `fedsense up`") from None
        with Database(self.settings.database_url).reading() as session:
            return Ledger(ledger_url, session.scalars(select(Deployment.contract)).one())

    def store(self) -> ContentStore:
        from fedsense_chain.ipfs import IpfsStore

        return IpfsStore(self.settings.ipfs_url, self.settings.ipfs_token or None, offline=True)

    def task_key(self, spec: str) -> SealingKey:
        """The key of the task with this spec. An audit checks it against the spec."""
        from fedsense_platform.db.database import Database
        from fedsense_platform.db.tables import Publication

        with Database(self.settings.database_url).reading() as session:
            publication = session.get(Publication, spec)
        if publication is None:
            raise NotFoundError(f"{self.settings.home} lacks that task's key: give one with --key")
        return SealingKey(publication.task_key)
