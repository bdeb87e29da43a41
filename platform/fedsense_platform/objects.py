"""The platform's objects on IPFS, each safe in the database until IPFS has it on disk."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import time

from cachetools import LRUCache
from sqlalchemy import String, bindparam, delete, func, select, update
from sqlalchemy.orm import Session

from fedsense.errors import FedsenseError, NotFoundError
from fedsense.wire.cid import cid_of
from fedsense_chain.errors import UnavailableError
from fedsense_chain.ipfs import IpfsStore
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import ObjectCopy, Publication, StoredObject

_CACHE_BYTES = 64 << 20
_BATCH_BYTES = 64 << 20
# Twice the time after which Linux writes back a dirty page.
_ON_DISK_AFTER_SECONDS = 60
_TIDYING_SECONDS = 5
_CIDS_AT_ONCE = 5_000

_COPY = select(ObjectCopy.content).filter_by(cid=bindparam("cid"))
_CIDS = bindparam("cids", type_=String, expanding=True)
_COPIES = select(ObjectCopy.cid, ObjectCopy.content).where(ObjectCopy.cid.in_(_CIDS))
_UNPINNED_COPIES = _COPIES.join(StoredObject).where(StoredObject.pinned_at.is_(None))
_SIZE = select(func.sum(StoredObject.size)).where(StoredObject.cid.in_(_CIDS))
_NOTE_PINNED = update(StoredObject).where(StoredObject.cid.in_(_CIDS))


class _UnlistedError(NotFoundError, UnavailableError):
    """So that `UnavailableError` covers every object that cannot be read."""


class Objects:
    def __init__(self, db: Database, ipfs: IpfsStore) -> None:
        self._db, self._ipfs = db, ipfs
        self._insert_object = db.insert_if_new(StoredObject)
        self._insert_copy = db.insert_if_new(ObjectCopy)
        self._recent = LRUCache[str, bytes](_CACHE_BYTES, getsizeof=len)
        self._recent_lock = threading.Lock()
        # What this process has put on IPFS, and has yet to note in the database.
        self._sent = set[str]()

    def keep(self, session: Session, content: bytes) -> str:
        """Durable once the session commits. `pin` then puts it on IPFS."""
        cid = cid_of(content)
        self.keep_named(session, {cid: content})
        return cid

    def keep_named(
        self, session: Session, by_cid: Mapping[str, bytes], *, is_update: bool = False
    ) -> None:
        if by_cid:
            run, named = session.connection().execute, by_cid.items()
            listed = [{"cid": cid, "size": len(it), "is_update": is_update} for cid, it in named]
            run(self._insert_object, listed)
            run(self._insert_copy, [{"cid": cid, "content": it} for cid, it in named])

    def pin(self, cids: Collection[str], *, again: bool = False) -> None:
        self.send(cids, again=again)
        with self._db.writing() as session:
            self.note_pinned(session, cids)

    def send(self, cids: Collection[str], *, again: bool = False) -> None:
        """To IPFS. Skips whatever is known to be there, unless told to do it `again`."""
        batch: dict[str, bytes] = {}
        copies = (_COPIES if again else _UNPINNED_COPIES).execution_options(yield_per=8)
        wanted = [cid for cid in cids if again or cid not in self._sent]
        with self._db.engine.connect() as connection:
            for cid, content in connection.execute(copies, {"cids": wanted}):
                batch[cid] = content
                if sum(map(len, batch.values())) > _BATCH_BYTES:
                    self._add(batch)
                    batch = {}
        self._add(batch)

    def note_pinned(self, session: Session, cids: Collection[str]) -> None:
        """Their copies are dropped a while later."""
        session.connection().execute(_NOTE_PINNED, {"cids": list(cids), "pinned_at": time()})
        self._sent.difference_update(cids)

    @contextmanager
    def sending(self, cids: Collection[str]) -> Iterator[Callable[[str], bytes]]:
        """Tries to `send` them during the block, and gives a `read` that shares their copies."""
        listed = {"cids": list(cids)}
        with self._db.engine.connect() as connection:
            size = int(connection.scalar(_SIZE, listed) or 0)
            all_fit = size <= _BATCH_BYTES
            held = dict(connection.execute(_COPIES, listed).all()) if all_fit else {}
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(lambda: self._add(held) if all_fit else self.send(cids))
            meanwhile.submit(self._db.checkpoint, size)
            yield lambda cid: held.get(cid) or self.read(cid)

    def _add(self, by_cid: Mapping[str, bytes]) -> None:
        self._ipfs.add_named(by_cid)
        self._sent.update(by_cid)

    def get(self, cid: str) -> bytes:
        """For what many ask for at once, such as a round's model: one reads, the rest wait."""
        with self._recent_lock:
            content = self._recent.get(cid) or self._copy(cid)
            if content is not None:
                return self._remembered(cid, content)
        content = self._from_ipfs(cid)
        with self._recent_lock:
            return self._remembered(cid, content)

    def read(self, cid: str) -> bytes:
        """For what is read once."""
        return self._copy(cid) or self._from_ipfs(cid)

    def send_copies(self) -> None:
        """Puts back whatever IPFS has lost and the database still has."""
        with self._db.reading() as session:
            cids = session.scalars(select(ObjectCopy.cid)).all()
        for at in range(0, len(cids), _CIDS_AT_ONCE):
            self.send(cids[at : at + _CIDS_AT_ONCE], again=True)

    def copy_specs(self) -> None:
        """A task cannot even be stopped without its spec, so the database keeps each for good."""
        lacking = select(Publication.spec).where(Publication.spec.not_in(select(ObjectCopy.cid)))
        with self._db.reading() as session:
            cids = session.scalars(lacking).all()
        for cid in cids:
            with suppress(FedsenseError):
                content = self._from_ipfs(cid)
                with self._db.writing() as session:
                    self.keep(session, content)

    def drop_old_copies(self) -> None:
        """Works for a few seconds at most, since a round may be waiting for the worker."""
        until = time() + _TIDYING_SECONDS
        while self._drop_some_copies() and time() < until:
            pass

    def _drop_some_copies(self) -> bool:
        old = select(StoredObject.cid).where(
            StoredObject.pinned_at < time() - _ON_DISK_AFTER_SECONDS
        )
        with self._db.reading() as session:
            cids = set(session.scalars(old.limit(50)))
            copied = session.scalars(select(ObjectCopy.cid).where(ObjectCopy.cid.in_(cids))).all()
        lost = {cid for cid in copied if not self._is_on_ipfs(cid)}
        if lost:
            self.pin(lost, again=True)
        if safe := cids - lost:
            with self._db.writing() as session:
                needless = ObjectCopy.cid.in_(safe), ObjectCopy.cid.not_in(select(Publication.spec))
                session.execute(delete(ObjectCopy).where(*needless))
                session.execute(
                    update(StoredObject).where(StoredObject.cid.in_(safe)).values(pinned_at=None)
                )
        return bool(cids)

    def _remembered(self, cid: str, content: bytes) -> bytes:
        if len(content) <= _CACHE_BYTES:
            self._recent[cid] = content
        return content

    def _copy(self, cid: str) -> bytes | None:
        with self._db.engine.connect() as connection:
            return connection.scalar(_COPY, {"cid": cid})

    def _from_ipfs(self, cid: str) -> bytes:
        with self._db.reading() as session:
            stored = session.get(StoredObject, cid)
        if stored is None:
            raise _UnlistedError(f"this platform holds no object {cid}")
        return self._ipfs.get(cid, stored.size)

    def _is_on_ipfs(self, cid: str) -> bool:
        try:
            self._from_ipfs(cid)
        except FedsenseError:
            return False
        return True
