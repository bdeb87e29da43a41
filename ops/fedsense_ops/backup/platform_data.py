"""A platform's part of a backup. Only this part needs the `server` extra."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import select

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import private_folder, sync, sync_tree, write_private
from fedsense_chain.errors import UnavailableError
from fedsense_ops.backup.archives import Archive
from fedsense_ops.backup.snapshot import ATTEMPTS, FolderSnapshot, files_in
from fedsense_ops.progress import Progress
from fedsense_platform.backend import Backend
from fedsense_platform.db.database import Database
from fedsense_platform.db.snapshots import copy_rows, snapshot
from fedsense_platform.db.tables import StoredObject
from fedsense_platform.objects import Objects
from fedsense_platform.recovery.restore import DATABASE, OBJECTS, RESTORED
from fedsense_platform.settings import SETTINGS_FILE, Settings

NEEDED = (DATABASE, SETTINGS_FILE, "keys/relayer")

_CHAIN = "chain"
_SETTINGS_LEFT_BEHIND = {
    *("home", "chain_folder", "supervised", "database_url", "redis_url"),
    *(
        f"{store}_{part}"
        for store in ("chain", "database", "ipfs", "redis")
        for part in ("host", "port")
    ),
}
_CERTIFICATE = ("tls_cert", "tls_key")


def add(archive: Archive, settings: Settings, staged: Path, progress: Progress) -> dict[str, Any]:
    """Adds the platform to the archive, and returns its fields of the manifest."""
    backend, copy = Backend(settings), Database(f"sqlite:///{staged / 'platform.db'}")
    copy.migrate()
    chain_block = _snapshot(backend, copy, staged / _CHAIN)
    count, missing = _add_objects(archive, copy, backend, progress)
    copy.engine.dispose()
    archive.add_file(DATABASE, staged / "platform.db")
    for file in files_in(staged / _CHAIN):
        archive.add_file(file.relative_to(staged), file)
    archive.add_bytes(SETTINGS_FILE, json.dumps(_portable_settings(settings.home)).encode())
    counts = {"chain_block": chain_block, "objects": count, "missing": missing}
    return backend.domain.model_dump() | counts


def chain_folder(home: Path) -> Path:
    # Loading a home's settings would generate keys in it.
    return Settings().chain_folder or home / _CHAIN


def put_in_place(staged: Path, home: Path) -> None:
    """The home's first start loads the database and the objects."""
    stored = json.loads((staged / SETTINGS_FILE).read_bytes())
    stored |= {key: str(home / stored[key]) for key in _CERTIFICATE if stored.get(key)}
    # The marker comes first, so that a half-restored home refuses to start or to pay.
    (staged / RESTORED).rename(home / RESTORED)
    for program in (staged / _CHAIN).glob("*"):
        # A move to another volume is a copy, which has to be synced.
        sync_tree(Path(shutil.move(program, private_folder(chain_folder(home)))))
        sync(chain_folder(home))
    write_private(home / SETTINGS_FILE, json.dumps(stored, indent=2) + "\n")


def _snapshot(backend: Backend, copy: Database, chain: Path) -> int | None:
    """The database, and the home's own chain as of the same block, whose number is returned."""
    settings = backend.settings
    if "chain" in settings.external:
        with snapshot(backend.db) as rows, copy.writing() as session:
            copy_rows(rows, session.connection())
        return None
    if not files_in(settings.chain_data):
        raise BadInputError(f"the chain's files are not in {settings.chain_data}")
    chain_files = FolderSnapshot(settings.chain_data, chain / settings.chain_program)
    chain_files.update()  # The bulk of it, while transactions go on.
    for _ in range(ATTEMPTS):
        with ExitStack() as reading:
            with backend.signals.lock("relayer"):
                block = backend.ledger.block_number()
                rows = reading.enter_context(snapshot(backend.db))
                is_consistent = chain_files.update() and backend.ledger.block_number() == block
            if is_consistent:
                with copy.writing() as session:
                    copy_rows(rows, session.connection())
                return block
    raise FedsenseError("the chain kept changing as it was copied: run `fedsense down` first")


def _add_objects(
    archive: Archive, copy: Database, backend: Backend, progress: Progress
) -> tuple[int, tuple[str, ...]]:
    with copy.reading() as session:
        cids = session.scalars(select(StoredObject.cid)).all()
    objects, missing = Objects(copy, backend.ipfs), []
    with progress("Objects", len(cids)) as bar:
        for cid in cids:
            try:
                archive.add_bytes(f"{OBJECTS}/{cid}", objects.read(cid))
            except UnavailableError:
                missing.append(cid)
            bar.advance()
    return len(cids) - len(missing), tuple(missing)


def _portable_settings(home: Path) -> dict[str, Any]:
    """What the file and the environment say, with paths in the home made relative to it."""
    given = Settings(**Settings.stored(home))
    kept = given.model_dump(mode="json", exclude_unset=True, exclude=_SETTINGS_LEFT_BEHIND)
    for key in _CERTIFICATE:
        if kept.get(key) and Path(kept[key]).is_relative_to(home):
            kept[key] = str(Path(kept[key]).relative_to(home))
    return kept
