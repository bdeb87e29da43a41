"""Bundles: a task's record as a zip of plain files, to audit with no network.

There is no manifest to forge. The head hashes `history.json`, which names every other file by its
CID, directly or through the spec and the reports. Only `dropped.json` is the exporter's word, and
an audit says so.
"""

import tempfile
import threading
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from fedsense.errors import BadInputError, FedsenseError
from fedsense.limits import LIMITS
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Receipt
from fedsense.wire.records import Record
from fedsense_auditor.checks import Check
from fedsense_auditor.history import History, LiveState
from fedsense_auditor.results import Audit, AuditNotes
from fedsense_auditor.task_audit import OnRound, abandoned, audit, examine
from fedsense_chain.content import ContentStore
from fedsense_chain.errors import UnavailableError
from fedsense_chain.ledger import Ledger

HISTORY_FILE = "history.json"
DROPPED_FILE = "dropped.json"
_OBJECTS = "ipfs/"
# A record is full of hashes and signatures, so only a decompression bomb packs this well.
_MOST_PACKED = 100
# How `zipfile` says that a member is damaged, encrypted or packed in a way that it does not know.
_UNREADABLE = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_ON_THE_EXPORTERS_WORD = (
    "a bundle cannot show that their dispute windows had closed, which an audit of the chain does"
)


class Dropped(Record):
    """The rounds that lacked an update at the export, and were past dispute on the chain."""

    format: Literal[1] = 1
    rounds: tuple[int, ...]


def export_bundle(
    path: Path,
    ledger: Ledger,
    store: ContentStore,
    task: int,
    *,
    key: SealingKey | None = None,
    receipts: Sequence[Receipt] = (),
    seen: Sequence[str] = (),
    on_round: OnRound | None = None,
) -> Audit:
    """Audits a task and keeps all that was read, findings or not. Sealed objects stay sealed."""
    if not path.parent.is_dir():
        raise BadInputError(f"there is no folder {path.parent} to write {path.name} in")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedsense-") as folder:
        staged = Path(folder) / path.name
        with ZipFile(staged, "w") as archive:
            writer = _Writer(archive, store)
            result = audit(
                ledger,
                writer,
                task,
                key=key,
                receipts=receipts,
                seen=seen,
                on_round=on_round,
                on_history=writer.begin,
            )
            writer.end()
        if result.head is not None and result.finished:
            staged.replace(path)
    return result


def audit_bundle(
    path: Path,
    *,
    key: SealingKey | None = None,
    receipts: Sequence[Receipt] = (),
    head: str | None = None,
    on_round: OnRound | None = None,
) -> Audit:
    """A bundle is the chain's record only if its head is the chain's, which may be given."""
    with _opened(path) as archive:
        notes, reader = AuditNotes(), _Reader(archive)
        try:
            history = reader.history()
        except FedsenseError as error:
            notes.fail(Check.HISTORY, None, str(error))
            return abandoned(notes, f"{HISTORY_FILE} cannot be read")
        _note_what_needs_a_chain(notes, history, head)
        dropped: tuple[int, ...] = ()
        with notes.making(Check.OBJECTS, None):
            dropped = reader.dropped(history)
        for number in dropped:
            notes.skip([Check.OBJECTS], number, _ON_THE_EXPORTERS_WORD)

        def note_strays() -> None:
            # What a missing file would have named is no stray.
            if not notes.findings:
                notes.make(Check.OBJECTS, None, reader.strays())

        return examine(
            history, None, dropped, reader, notes, key, receipts, (), on_round, note_strays
        )


def bundled_spec(path: Path) -> str | None:
    """The CID of a bundle's spec, by which to look for its key, unless the bundle is damaged."""
    with _opened(path) as archive, suppress(FedsenseError):
        return _Reader(archive).history().terms.spec
    return None


def _opened(path: Path) -> ZipFile:
    try:
        return ZipFile(path)
    except _UNREADABLE as error:
        raise BadInputError(f"{path} cannot be read as a zip file: {error}") from None


def _note_what_needs_a_chain(notes: AuditNotes, history: History, head: str | None) -> None:
    notes.skip([Check.CONTRACT], None, "a bundle cannot show what code is deployed")
    notes.skip([Check.REPUTATION], None, "a bundle cannot show at which block a roster was read")
    notes.skip([Check.PROMISES], None, "a bundle cannot show disputes, claims or refunds")
    if head is None:
        why = "a bundle cannot show that a chain holds it, or has no later round: compare the head"
        notes.skip([Check.HISTORY], None, why)
    elif head != history.head:
        notes.fail(Check.HISTORY, None, f"the bundle's head is {history.head}, not {head}")


def _lacking(history: History, rounds: Collection[int], names: Collection[str]) -> tuple[int, ...]:
    """Those of the rounds that have an update which is not among the files."""
    return tuple(
        each.round
        for each in history.settlements
        if each.round in rounds
        and any(_OBJECTS + entry.submission.update not in names for entry in each.entries)
    )


class _Writer:
    """A store that copies whatever is read from it into a zip."""

    def __init__(self, archive: ZipFile, store: ContentStore) -> None:
        self._archive, self._store = archive, store
        self._written: set[str] = set()
        self._lock = threading.Lock()
        self._record: tuple[History, LiveState] | None = None

    def begin(self, history: History, live: LiveState) -> None:
        self._record = history, live
        self.add(HISTORY_FILE, history.to_bytes())

    def end(self) -> None:
        if self._record is not None:
            history, live = self._record
            if rounds := _lacking(history, live.past_dispute, self._written):
                self.add(DROPPED_FILE, Dropped(rounds=rounds).to_bytes())

    def get(self, cid: str, max_bytes: int) -> bytes:
        content = self._store.get(cid, max_bytes)
        self.add(_OBJECTS + cid, content)
        return content

    def add(self, name: str, content: bytes) -> None:
        # Only JSON is worth packing: the rest is sealed, or nearly as dense.
        packing = ZIP_DEFLATED if content.startswith(b'{"') else ZIP_STORED
        with self._lock:
            if name not in self._written:
                self._written.add(name)
                self._archive.writestr(ZipInfo(name), content, packing)


class _Reader:
    """A store of a zip's files. Nothing is unpacked to disk, or past the size expected."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._read: set[str] = set()
        self._lock = threading.Lock()

    def history(self) -> History:
        content = self._file(HISTORY_FILE, LIMITS.data_bytes)
        history = History.parse(content, HISTORY_FILE)
        if history.to_bytes() != content:
            raise BadInputError(f"{HISTORY_FILE} was changed: it is not canonical JSON")
        return history

    def dropped(self, history: History) -> tuple[int, ...]:
        if DROPPED_FILE not in (names := set(self._archive.namelist())):
            return ()
        content = self._file(DROPPED_FILE, LIMITS.document_bytes)
        rounds = _lacking(history, set(Dropped.parse(content, DROPPED_FILE).rounds), names)
        if not rounds or Dropped(rounds=rounds).to_bytes() != content:
            raise BadInputError(f"{DROPPED_FILE} is not a list of rounds that lack an update")
        return rounds

    def get(self, cid: str, max_bytes: int) -> bytes:
        content = self._file(_OBJECTS + cid, max_bytes)
        if cid_of(content) != cid:
            raise UnavailableError(f"{_OBJECTS}{cid} was changed: it does not match its name")
        return content

    def strays(self) -> list[str]:
        """Files that no check vouches for. Zipping a folder adds an empty entry for it."""
        members = self._archive.infolist()
        names = Counter(each.filename for each in members if each.file_size or not each.is_dir())
        return [
            f"{name!r} is in the bundle twice" if count > 1 else f"{name!r} is no part of the task"
            for name, count in names.items()
            if count > 1 or name not in self._read
        ]

    def _file(self, name: str, max_bytes: int) -> bytes:
        try:
            member = self._archive.getinfo(name)
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise UnavailableError(f"{name} is neither stored nor deflated")
            if member.file_size > max_bytes:
                raise UnavailableError(f"{name} is larger than the {max_bytes:,} bytes expected")
            if member.file_size > max(_MOST_PACKED * member.compress_size, LIMITS.document_bytes):
                raise UnavailableError(f"{name} unpacks to over {_MOST_PACKED} times its size")
            with self._lock, self._archive.open(member) as file:
                self._read.add(name)
                return file.read(member.file_size + 1)
        except KeyError:
            raise UnavailableError(f"{name} is missing from the bundle") from None
        except _UNREADABLE as error:
            raise UnavailableError(f"{name} is damaged: {error}") from None
