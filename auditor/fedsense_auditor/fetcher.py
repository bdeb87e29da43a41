"""Check 4: fetching a task's objects. One that is missing is noted, and the audit goes on."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from fedsense_auditor.checks import Check
from fedsense_auditor.results import AuditNotes
from fedsense_chain.content import ContentStore, NotLocatedError
from fedsense_chain.errors import UnavailableError

_FETCHED_AT_ONCE = 4

# Waits for an object that is on its way, which is None if it is unavailable.
PendingObject = Callable[[], bytes | None]


class Fetcher:
    def __init__(self, store: ContentStore, notes: AuditNotes, pool: Executor) -> None:
        self._store, self._notes, self._pool = store, notes, pool

    def get(self, subject: str, cid: str, max_bytes: int, round: int | None) -> bytes | None:
        return self._noted(subject, self._fetch(cid, max_bytes), round)

    def prefetch(
        self,
        subject: str,
        cid: str,
        max_bytes: int,
        round: int | None,
        *,
        keep: Callable[[bytes], bytes] = bytes,
        why_optional: str = "",
    ) -> PendingObject:
        """Fetches in the background, and holds on to no more than `keep` gives back of it.

        With `why_optional`, nobody is bound to have the object, so its absence is no finding.
        """
        fetching = self._pool.submit(self._fetch, cid, max_bytes, keep)
        return lambda: self._noted(subject, fetching.result(), round, why_optional)

    def _fetch(
        self, cid: str, max_bytes: int, keep: Callable[[bytes], bytes] = bytes
    ) -> bytes | UnavailableError | NotLocatedError:
        try:
            return keep(self._store.get(cid, max_bytes))
        except (UnavailableError, NotLocatedError) as error:
            return error

    def _noted(
        self,
        subject: str,
        found: bytes | UnavailableError | NotLocatedError,
        round: int | None,
        why_optional: str = "",
    ) -> bytes | None:
        if isinstance(found, bytes):
            self._notes.make(Check.OBJECTS, round, ())
            return found
        if why_optional:
            self._notes.skip([Check.OBJECTS], round, why_optional)
        elif isinstance(found, NotLocatedError):
            raise NotLocatedError(f"{subject}: {found}")
        else:
            self._notes.fail(Check.OBJECTS, round, f"{subject}: {found}")
        return None


@contextmanager
def open_fetcher(store: ContentStore, notes: AuditNotes) -> Iterator[Fetcher]:
    pool = ThreadPoolExecutor(_FETCHED_AT_ONCE)
    try:
        yield Fetcher(store, notes, pool)
    finally:
        pool.shutdown(cancel_futures=True)
