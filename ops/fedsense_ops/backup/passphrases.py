"""A backup's passphrase: one that the user gives, or else one that the home generates and keeps."""

import hashlib
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from fedsense.errors import BadInputError
from fedsense.files import read_or_create, write_private

VARIABLE = "FEDSENSE_BACKUP_PASSPHRASE"

_SHORTEST = 12
# It is backed up with the keys, so a restored home keeps the passphrase that its owner has saved.
IN_THE_HOME = "keys/backup-passphrase"

# Asks the user for a passphrase. It takes a sentence that says which one is needed.
Prompt = Callable[[str], str]

log = logging.getLogger(__name__)


class Passphrase(NamedTuple):
    text: str
    # The home that generated it, unless the user gave it.
    home: str | None = None


def given(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get(VARIABLE, "").strip() or None
    if not (text := _read(file)):
        raise BadInputError(f"{file} holds no passphrase")
    return text


def for_backup(home: Path, chosen: str | None) -> Passphrase:
    if chosen is not None:
        return Passphrase(_long_enough(chosen, "the passphrase"))
    read_or_create(file := home / IN_THE_HOME, lambda: f"{secrets.token_hex(20)}\n".encode())
    text = _long_enough(_read(file), f"the passphrase in {file}")
    spare = _spares() / hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    try:
        write_private(spare, file.read_bytes())
    except OSError as error:  # A service's account may have no folder of its own.
        log.warning("Only %s holds the passphrase, as no spare copy could be made: %s", file, error)
    return Passphrase(text, str(home))


def for_restore(chosen: str | None, prompt: Prompt | None, home: str | None) -> Iterator[str]:
    """The passphrases to try in turn. `home` is the one that generated it, if any did."""
    if chosen is not None:
        yield chosen
        return
    needed = "with a passphrase that was chosen for it"
    if home is not None:
        file = Path(home) / IN_THE_HOME
        for kept in (file, *sorted(_spares().glob("*"), key=os.path.getmtime, reverse=True)):
            if os.access(kept, os.R_OK) and kept.is_file():
                yield _read(kept)
        needed = f"with the passphrase that was in {file}, which is not on this machine"
    if prompt is None:
        raise BadInputError(
            f"the backup is encrypted {needed}: give it with --passphrase-file, or in {VARIABLE}"
        )
    yield prompt(f"The backup is encrypted {needed}.")


def _spares() -> Path:
    """Copies of the generated passphrases, which outlast their homes."""
    return platformdirs.user_config_path("fedsense") / "backup-passphrases"


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape").strip()


def _long_enough(text: str, name: str) -> str:
    if len(text) < _SHORTEST:
        raise BadInputError(f"{name} must have at least {_SHORTEST} characters")
    return text
