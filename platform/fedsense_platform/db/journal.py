"""Every transaction of the relayer, so that a chain that loses some can be sent them again."""

from sqlalchemy import Update, delete, select, update

from fedsense_chain.sender import Outgoing
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Deployment, SentTransaction

_LAST_MINED = (
    select(SentTransaction.nonce)
    .where(SentTransaction.block.is_not(None))
    .order_by(SentTransaction.nonce.desc())
    .limit(1)
)


class TransactionJournal:
    def __init__(self, db: Database) -> None:
        self._db, self._insert = db, db.insert_if_new(SentTransaction)

    def next_nonce(self) -> int:
        with self._db.engine.connect() as connection:
            last = connection.scalar(_LAST_MINED)
        return 0 if last is None else last + 1

    def sending(self, transaction: Outgoing) -> None:
        nonce, recipient, data, gas = transaction
        row = {"nonce": nonce, "recipient": recipient, "data": data, "gas": gas}
        with self._db.writing() as session:
            run = session.connection().execute
            run(delete(SentTransaction).filter_by(nonce=nonce, block=None))
            run(self._insert, row)

    def mined(self, nonce: int, block: int, block_hash: str) -> None:
        with self._db.writing() as session:
            run = session.connection().execute
            run(update(SentTransaction).filter_by(nonce=nonce).values(block=block))
            run(note_block(block, block_hash))

    def clear(self) -> None:
        with self._db.writing() as session:
            session.execute(delete(SentTransaction))

    def mined_at(self, nonce: int) -> tuple[Outgoing, int | None] | None:
        """With its block, unless a crash kept that from being noted."""
        with self._db.reading() as session:
            row = session.get(SentTransaction, nonce) if nonce < self.next_nonce() else None
        return (Outgoing(nonce, row.recipient, row.data, row.gas), row.block) if row else None


def note_block(block: int, block_hash: str) -> Update:
    """The statement that remembers a block as the last one written."""
    return (
        update(Deployment)
        .where(Deployment.last_block < block)
        .values(last_block=block, last_block_hash=block_hash)
    )
