"""Check 4: fetching a task's objects. One that is missing is noted, and the audit goes on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial

from fedsense_auditor.checks import Check
from fedsense_auditor.results import Notes
from fedsense_chain.content import ContentStore
from fedsense_chain.errors import UnavailableError

FETCHED_AT_ONCE = 8


class Shelf:
    def __init__(self, store: ContentStore, notes: Notes, pool: Executor) -> None:
        self._store, self._notes, self._pool = store, notes, pool

    def get(self, subject: str, cid: str, max_bytes: int, round: int | None) -> bytes | None:
        return self._noted(subject, self._fetch(max_bytes, cid), round)

    def each(
        self, wanted: Sequence[tuple[str, str]], max_bytes: int, round: int
    ) -> Iterator[bytes | None]:
        """The object of each subject and CID in turn, with only a few in memory at a time."""
        for at in range(0, len(wanted), FETCHED_AT_ONCE):
            subjects, cids = zip(*wanted[at : at + FETCHED_AT_ONCE], strict=True)
            fetched = self._pool.map(partial(self._fetch, max_bytes), cids)
            for subject, found in zip(subjects, fetched, strict=True):
                yield self._noted(subject, found, round)

    def _fetch(self, max_bytes: int, cid: str) -> bytes | UnavailableError:
        try:
            return self._store.get(cid, max_bytes)
        except UnavailableError as error:
            return error

    def _noted(
        self, subject: str, found: bytes | UnavailableError, round: int | None
    ) -> bytes | None:
        with self._notes.making(Check.OBJECTS, round):
            if isinstance(found, bytes):
                return found
            self._notes.fail(Check.OBJECTS, round, f"{subject}: {found}")
        return None
