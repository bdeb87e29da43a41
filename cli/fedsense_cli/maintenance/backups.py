"""A backup is one zip file that holds a home: its platform, its edge and its participant."""

import json
import os
import tempfile
import zlib
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal
from zipfile import BadZipFile, ZipFile

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import private_folder
from fedsense.wire.records import Address, Record
from fedsense_cli.maintenance.mirror import ATTEMPTS, Mirror, files_in

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings

FORMAT: Final = "fedsense-backup/1"

_MANIFEST = "manifest.json"
_KEYS, _EDGE, _PARTICIPANT = "keys", "edge", "participant"
# A new home makes its own. So a restored platform can never write to the old one's database.
_STORES_SECRETS = {"chain", "database", "ipfs", "redis"}
# A participant's readings never leave its machine.
_READINGS = ("sensors", "copies")
# Locks, files that are still being written, and what a running agent says of itself.
_PASSING = ("*.lock", ".*", "progress.json")


class Manifest(Record):
    format: Literal["fedsense-backup/1"] = FORMAT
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


def back_up(home: Path, path: Path, platform: "Settings | None" = None) -> Manifest:
    """All of the home may go on working. The stores of its `platform` must answer."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fedsense-") as folder:
        staged, described = Path(folder), {}
        (staged / "backup").touch(0o600)
        with ZipFile(staged / "backup", "w") as archive:
            if platform is not None:
                from fedsense_cli.maintenance import platform_part

                described = platform_part.add(archive, platform, staged)
            keys = [key for key in _kept(home / _KEYS) if key.name not in _STORES_SECRETS]
            # After the database, so that every receipt in it has its update. These never change.
            originals = _kept(home / _EDGE)
            for file in keys + originals:
                archive.write(file, file.relative_to(home))
            own = _copy_participant(home / _PARTICIPANT, staged / _PARTICIPANT)
            for file in own:
                archive.write(file, file.relative_to(staged))
            manifest = Manifest(
                fedsense=version("fedsense"),
                made_at=datetime.now(UTC).isoformat(timespec="seconds"),
                edge_files=len(originals),
                participant_files=len(own),
                **described,
            )
            archive.writestr(_MANIFEST, manifest.to_bytes())
        with (staged / "backup").open("rb") as whole:
            os.fsync(whole.fileno())
        (staged / "backup").rename(path)
    return manifest


def restore(path: Path, home: Path) -> Manifest:
    """Unpacks into an empty home."""
    _expect_empty(home)
    with tempfile.TemporaryDirectory(dir=private_folder(home), prefix=".restoring-") as name:
        staged = Path(name)
        manifest = _unpack(path, staged)
        if manifest.contract is not None:
            from fedsense_cli.maintenance import platform_part

            _expect_empty(platform_part.chain_folder(home))
            if lacking := [each for each in platform_part.NEEDED if not (staged / each).is_file()]:
                raise BadInputError(f"{path} is damaged: it lacks {lacking[0]}")
            platform_part.put_in_place(staged, home)
        for part in (_KEYS, _EDGE, _PARTICIPANT):
            if (staged / part).exists():
                (staged / part).rename(home / part)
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


def _unpack(path: Path, folder: Path) -> Manifest:
    """Every file is checked against its checksum, and closed to other users."""
    try:
        with ZipFile(path) as archive:
            described = json.loads(archive.read(_MANIFEST))
            if described["format"] != FORMAT:
                raise BadInputError(
                    f"{path} is in the format {described['format']}. This fedsense reads {FORMAT}"
                )
            archive.extractall(folder)
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{path} is damaged, or not a fedsense backup: {error}") from None
    for each in folder.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
    return Manifest.parse(described, f"the manifest of {path}")
