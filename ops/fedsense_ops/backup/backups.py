"""A backup is one encrypted file that holds a home: its platform, its edge and its participant."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from filelock import FileLock

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import private_folder, sync, sync_tree
from fedsense.wire.records import Address, Record
from fedsense_ops.backup import archives, passphrases
from fedsense_ops.backup.snapshot import ATTEMPTS, FolderSnapshot, files_in
from fedsense_ops.home import has_platform, platform_settings, with_stores
from fedsense_ops.progress import Progress, no_progress
from fedsense_platform.settings import Settings

_KEYS, _EDGE, _PARTICIPANT = "keys", "edge", "participant"
# These secrets are left out, so that a restored platform cannot write to the old one's stores.
_STORES_SECRETS = {"chain", "database", "ipfs", "redis"}
# A participant's readings never leave its machine.
_READINGS = ("sensors", "copies")
# Locks, files that are still being written, and what a running agent says of itself.
_TRANSIENT = ("*.lock", ".*", "progress.json")


class Manifest(Record):
    format: Literal["fedsense-backup/1", "fedsense-backup/2"] = archives.FORMAT
    fedsense: str
    made_at: str
    # None where the home has no platform.
    contract: Address | None = None
    chain_id: int | None = None
    # None where the chain is not the home's own, and so is not in the backup.
    chain_block: int | None = None
    objects: int = 0
    # Objects that the database lists and IPFS did not have.
    missing: tuple[str, ...] = ()
    edge_files: int
    participant_files: int


def check_backup(home: Path, path: Path) -> None:
    """Refuses an empty home or an unusable path, before anyone is asked for a passphrase."""
    if path.exists():
        raise BadInputError(f"{path} exists already: name a new file")
    if not path.parent.is_dir():
        raise BadInputError(f"there is no folder {path.parent} to write {path.name} in")
    if not (has_platform(home) or (home / _EDGE).is_dir() or (home / _PARTICIPANT).is_dir()):
        raise BadInputError(f"{home} holds no platform, edge or participant: name one with --home")


def platform_to_back_up(home: Path) -> AbstractContextManager[Settings | None]:
    """The settings of the home's platform, if it has one, with its stores up for the block."""
    if not has_platform(home):
        return nullcontext()
    from fedsense_ops.services.control import is_up

    settings = platform_settings(home)
    if settings.chain_program == "anvil" and "chain" not in settings.external and is_up(settings):
        raise BadInputError("anvil saves its state only as it stops: run `fedsense down` first")
    return with_stores(home)


def back_up(
    home: Path,
    path: Path,
    platform: Settings | None = None,
    passphrase: str | None = None,
    progress: Progress = no_progress,
) -> Manifest:
    """Writes the backup. The home may keep running, and the stores of `platform` must answer."""
    secret = passphrases.for_backup(home, passphrase)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedsense-") as folder:
        (unfinished := Path(folder) / "backup").touch(0o600)
        with (
            _staging(home) as staged,
            unfinished.open("wb") as file,
            archives.create(file, secret) as archive,
        ):
            manifest = _add_home(archive, home, platform, staged, progress)
        sync(unfinished)
        unfinished.rename(path)
    sync(path.parent)
    return manifest


def restore(
    path: Path, home: Path, passphrase: str | None = None, prompt: passphrases.Prompt | None = None
) -> Manifest:
    """Unpacks into an empty home, durably."""
    _expect_empty(home)
    with tempfile.TemporaryDirectory(dir=private_folder(home), prefix=".restoring-") as name:
        staged = Path(name)
        archives.unpack(path, staged, partial(passphrases.for_restore, passphrase, prompt))
        for each in staged.rglob("*"):
            each.chmod(0o700 if each.is_dir() else 0o600)
        sync_tree(staged)
        described = (staged / archives.MANIFEST).read_bytes()
        manifest = Manifest.parse(described, f"the manifest of {path}")
        if manifest.contract is not None:
            from fedsense_ops.backup import platform_data

            _expect_empty(platform_data.chain_folder(home))
            if lacking := [each for each in platform_data.NEEDED if not (staged / each).is_file()]:
                raise BadInputError(f"{path} is damaged: it lacks {lacking[0]}")
            platform_data.put_in_place(staged, home)
        for part in (_KEYS, _EDGE, _PARTICIPANT):
            if (staged / part).exists():
                (staged / part).rename(home / part)
    sync(home)
    return manifest


@contextmanager
def _staging(home: Path) -> Iterator[Path]:
    """A folder for unencrypted copies. It is in the home, which holds the same secrets already."""
    staged = home / ".backup"
    with FileLock(home / ".backup.lock", mode=0o600):
        shutil.rmtree(staged, ignore_errors=True)  # What a killed backup left.
        try:
            yield private_folder(staged)
        finally:
            shutil.rmtree(staged)


def _add_home(
    archive: archives.Archive,
    home: Path,
    platform: Settings | None,
    staged: Path,
    progress: Progress,
) -> Manifest:
    described = {}
    if platform is not None:
        from fedsense_ops.backup import platform_data

        described = platform_data.add(archive, platform, staged, progress)
    keys = [key for key in _lasting_files(home / _KEYS) if key.name not in _STORES_SECRETS]
    # An edge's files never change. They are listed after the database has been copied, so that
    # every receipt in it has its update.
    originals = _lasting_files(home / _EDGE)
    for file in keys + originals:
        archive.add_file(file.relative_to(home), file)
    own = _copy_participant(home / _PARTICIPANT, staged / _PARTICIPANT)
    for file in own:
        archive.add_file(file.relative_to(staged), file)
    manifest = Manifest(
        fedsense=version("fedsense"),
        made_at=datetime.now(UTC).isoformat(timespec="seconds"),
        edge_files=len(originals),
        participant_files=len(own),
        **described,
    )
    archive.add_bytes(archives.MANIFEST, manifest.to_bytes())
    return manifest


def _copy_participant(source: Path, target: Path) -> list[Path]:
    """Takes a snapshot, since a peer's state, anchors and signed models must agree."""

    def listing(folder: Path) -> list[Path]:
        return [
            it for it in _lasting_files(folder) if it.relative_to(folder).parts[0] not in _READINGS
        ]

    snapshot = FolderSnapshot(source, target, listing)
    if not any(snapshot.update() for _ in range(ATTEMPTS)):
        raise FedsenseError(
            "the participant's files kept changing as they were copied: stop it first"
        )
    return files_in(target)


def _lasting_files(folder: Path) -> list[Path]:
    return [it for it in files_in(folder) if not any(map(it.match, _TRANSIENT))]


def _expect_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise BadInputError(
            f"{folder} is not empty, and a restore overwrites nothing: name a new home with "
            "--home, or move this folder away"
        )
