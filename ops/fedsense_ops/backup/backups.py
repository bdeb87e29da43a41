"""A backup is one encrypted file that holds a home: its platform, its edge and its participant."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from filelock import FileLock

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import private_folder, sync, sync_tree
from fedsense.wire.records import Address, Record
from fedsense_ops.backup import archives, passphrases
from fedsense_ops.backup.snapshot import ATTEMPTS, Mirror, files_in

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings

_KEYS, _EDGE, _PARTICIPANT = "keys", "edge", "participant"
# A new home makes its own. So a restored platform can never write to the old one's database.
_STORES_SECRETS = {"chain", "database", "ipfs", "redis"}
# A participant's readings never leave its machine.
_READINGS = ("sensors", "copies")
# Locks, files that are still being written, and what a running agent says of itself.
_PASSING = ("*.lock", ".*", "progress.json")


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


def has_a_node(home: Path) -> bool:
    """An edge, or a participant, which may be a peer."""
    return (home / _EDGE).is_dir() or (home / _PARTICIPANT).is_dir()


def back_up(
    home: Path, path: Path, platform: "Settings | None" = None, passphrase: str | None = None
) -> Manifest:
    """All of the home may go on working. The stores of its `platform` must answer."""
    secret = passphrases.for_backup(home, passphrase)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedsense-") as folder:
        (unfinished := Path(folder) / "backup").touch(0o600)
        with (
            _staging(home) as staged,
            unfinished.open("wb") as file,
            archives.packing(file, secret) as archive,
        ):
            manifest = _add_home(archive, home, platform, staged)
        sync(unfinished)
        unfinished.rename(path)
    sync(path.parent)
    return manifest


def restore(path: Path, home: Path, passphrase: str | None = None) -> Manifest:
    """Unpacks into an empty home, durably."""
    _expect_empty(home)
    with tempfile.TemporaryDirectory(dir=private_folder(home), prefix=".restoring-") as name:
        staged = Path(name)
        manifest = _unpack(path, staged, passphrase)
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
    archive: archives.Archive, home: Path, platform: "Settings | None", staged: Path
) -> Manifest:
    described = {}
    if platform is not None:
        from fedsense_ops.backup import platform_data

        described = platform_data.add(archive, platform, staged)
    keys = [key for key in _kept(home / _KEYS) if key.name not in _STORES_SECRETS]
    # After the database, so that every receipt in it has its update. These never change.
    originals = _kept(home / _EDGE)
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
    """As of one moment, since a peer's state, anchors and signed models must agree."""

    def listing(folder: Path) -> list[Path]:
        return [it for it in _kept(folder) if it.relative_to(folder).parts[0] not in _READINGS]

    mirror = Mirror(source, target, listing)
    if not any(mirror.update() for _ in range(ATTEMPTS)):
        raise FedsenseError(
            "the participant's files kept changing as they were copied: stop it first"
        )
    return files_in(target)


def _kept(folder: Path) -> list[Path]:
    return [it for it in files_in(folder) if not any(map(it.match, _PASSING))]


def _expect_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise BadInputError(
            f"{folder} is not empty, and a restore overwrites nothing: name a new home with "
            "--home, or move this folder away"
        )


def _unpack(path: Path, folder: Path, passphrase: str | None) -> Manifest:
    archives.unpack(path, folder, partial(passphrases.for_restore, passphrase))
    for each in folder.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
    sync_tree(folder)
    return Manifest.parse((folder / archives.MANIFEST).read_bytes(), f"the manifest of {path}")
