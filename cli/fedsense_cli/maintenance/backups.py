"""A backup is one zip file that holds a platform as it was at one moment."""

import json
import os
import shutil
import tempfile
import zlib
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final, Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from sqlalchemy import select

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import private_folder, write_private
from fedsense.wire.records import Address, Record
from fedsense_chain.errors import UnavailableError
from fedsense_cli.output import progress
from fedsense_platform.backend import Backend
from fedsense_platform.db.copying import copy_rows, snapshot
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import StoredObject
from fedsense_platform.restoring import DATABASE, OBJECTS, RESTORED
from fedsense_platform.rounds.objects import Objects
from fedsense_platform.settings import SETTINGS_FILE, Settings

FORMAT: Final = "fedsense-backup/1"

_MANIFEST = "manifest.json"
_CHAIN, _KEYS = "chain", "keys"
# A new home makes its own. So a restored platform can never write to the old one's database.
_STORES_SECRETS = {"chain", "database", "ipfs", "redis"}
_SETTINGS_LEFT_BEHIND = {
    *("home", "chain_folder", "supervised", "database_url", "redis_url"),
    *(f"{store}_{part}" for store in _STORES_SECRETS for part in ("host", "port")),
}
_CERTIFICATE = ("tls_cert", "tls_key")
_ATTEMPTS = 20


class Manifest(Record):
    format: Literal["fedsense-backup/1"] = FORMAT
    fedsense: str
    made_at: str
    contract: Address
    chain_id: int
    # None where the chain is not the home's own, and so is not in the backup.
    chain_block: int | None
    objects: int
    # Objects that the database lists and IPFS did not have.
    missing: tuple[str, ...]


def back_up(settings: Settings, path: Path) -> Manifest:
    """The stores must answer. The platform may go on working."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedsense-") as folder:
        staged, backend = Path(folder), Backend(settings)
        copy = Database(f"sqlite:///{staged / 'platform.db'}")
        copy.migrate()
        chain_block = _copy_one_moment(backend, copy, staged / _CHAIN)
        (staged / "backup").touch(0o600)
        with ZipFile(staged / "backup", "w") as archive:
            count, missing = _add_objects(archive, copy, backend)
            copy.engine.dispose()
            archive.write(staged / "platform.db", DATABASE, ZIP_DEFLATED)
            for file in _files(staged / _CHAIN):
                archive.write(file, file.relative_to(staged))
            for key in _files(settings.home / _KEYS):
                if key.name not in _STORES_SECRETS:
                    archive.write(key, key.relative_to(settings.home))
            archive.writestr(SETTINGS_FILE, json.dumps(_portable_settings(settings.home)))
            manifest = Manifest(
                fedsense=version("fedsense"),
                made_at=datetime.now(UTC).isoformat(timespec="seconds"),
                contract=backend.domain.contract,
                chain_id=backend.domain.chain_id,
                chain_block=chain_block,
                objects=count,
                missing=missing,
            )
            archive.writestr(_MANIFEST, manifest.to_bytes())
        with (staged / "backup").open("rb") as whole:
            os.fsync(whole.fileno())
        (staged / "backup").rename(path)
    return manifest


def restore(path: Path, home: Path) -> Manifest:
    """Unpacks into an empty home. Its first start loads the database and the objects."""
    # Loading a home's settings would generate keys in it.
    chain_folder = Settings().chain_folder or home / _CHAIN
    for folder in (home, chain_folder):
        if folder.exists() and any(folder.iterdir()):
            raise BadInputError(
                f"{folder} is not empty, and a restore overwrites nothing: name a new home with "
                "--home, or move this folder away"
            )
    with tempfile.TemporaryDirectory(dir=private_folder(home), prefix=".restoring-") as name:
        staged = Path(name)
        manifest = _unpack(path, staged)
        stored = json.loads((staged / SETTINGS_FILE).read_bytes())
        stored |= {key: str(home / stored[key]) for key in _CERTIFICATE if stored.get(key)}
        write_private(staged / SETTINGS_FILE, json.dumps(stored, indent=2) + "\n")
        # This first: a home that lacks any other part then refuses to start, or to pay.
        (staged / RESTORED).rename(home / RESTORED)
        for program in (staged / _CHAIN).glob("*"):
            shutil.move(program, private_folder(chain_folder))
        for part in (_KEYS, SETTINGS_FILE):
            (staged / part).rename(home / part)
    return manifest


def _copy_one_moment(backend: Backend, copy: Database, chain: Path) -> int | None:
    """The database, and the home's own chain as of the same block, whose number is returned."""
    settings = backend.settings
    if "chain" in settings.external:
        with snapshot(backend.db) as rows, copy.writing() as session:
            copy_rows(rows, session.connection())
        return None
    if not _files(settings.chain_data):
        raise BadInputError(f"the chain's files are not in {settings.chain_data}")
    mirror = _Mirror(settings.chain_data, chain / settings.chain_program)
    mirror.update()  # The bulk of it, while transactions go on.
    for _ in range(_ATTEMPTS):
        with ExitStack() as reading:
            with backend.signals.lock("relayer"):
                block = backend.ledger.block_number()
                rows = reading.enter_context(snapshot(backend.db))
                steady = mirror.update() and backend.ledger.block_number() == block
            if steady:
                with copy.writing() as session:
                    copy_rows(rows, session.connection())
                return block
    raise FedsenseError("the chain kept changing as it was copied: run `fedsense down` first")


class _Mirror:
    """A copy of a folder that another program writes to."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source, self._target = source, private_folder(target)
        self._copied: dict[Path, tuple[int, int]] = {}

    def update(self) -> bool:
        """Whether the copy is of one moment: no file changed from before it until after."""
        with suppress(FileNotFoundError):
            before = self._versions()
            for name in self._copied.keys() - before.keys():
                (self._target / name).unlink()
                del self._copied[name]
            for name, held in before.items():
                if self._copied.get(name) != held:
                    private_folder((self._target / name).parent)
                    shutil.copyfile(self._source / name, self._target / name)
                    self._copied[name] = held
            return self._versions() == before
        return False

    def _versions(self) -> dict[Path, tuple[int, int]]:
        found = {file.relative_to(self._source): file.stat() for file in _files(self._source)}
        return {name: (each.st_size, each.st_mtime_ns) for name, each in found.items()}


def _add_objects(archive: ZipFile, copy: Database, backend: Backend) -> tuple[int, tuple[str, ...]]:
    with copy.reading() as session:
        cids = session.scalars(select(StoredObject.cid)).all()
    objects, missing = Objects(copy, backend.ipfs), []
    with progress("Objects", len(cids)) as bar:
        for cid in cids:
            try:
                archive.writestr(f"{OBJECTS}/{cid}", objects.read(cid))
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


def _unpack(path: Path, folder: Path) -> Manifest:
    """Every file is checked against its checksum, and closed to other users."""
    try:
        with ZipFile(path) as archive:
            described = json.loads(archive.read(_MANIFEST))
            if described["format"] != FORMAT:
                raise BadInputError(
                    f"{path} is in the format {described['format']}. This fedsense reads {FORMAT}"
                )
            for needed in (DATABASE, SETTINGS_FILE, f"{_KEYS}/relayer"):
                archive.getinfo(needed)
            archive.extractall(folder)
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{path} is damaged, or not a fedsense backup: {error}") from None
    for each in folder.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
    return Manifest.parse(described, f"the manifest of {path}")


def _files(folder: Path) -> list[Path]:
    return sorted(each for each in folder.rglob("*") if each.is_file())
