"""The home folder, and the one way to write a file that is secret or must survive a crash."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def find_home(named: Path | str | None = None) -> Path:
    """The folder that holds all state: the one named, else $FEDSENSE_HOME, else ~/.fedsense."""
    return Path(named or os.environ.get("FEDSENSE_HOME") or "~/.fedsense").expanduser().resolve()


def write_private(path: Path, content: bytes | str) -> None:
    """Replace `path` atomically and durably with a file that only its owner can read."""
    with _staged(path, content) as staged:
        staged.replace(path)


def read_or_create(path: Path, generate: Callable[[], bytes]) -> bytes:
    """Read a secret, generating it on first use. Racing processes all get the same one."""
    if not path.exists():
        # Unlike a rename, a link fails rather than replace what another process put there first.
        with _staged(path, generate()) as staged, suppress(FileExistsError):
            path.hardlink_to(staged)
    return path.read_bytes()


def private_folder(path: Path) -> Path:
    """Create `path` and its missing parents, durably, and all closed to other users."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync(path.parent)
    return path


def sync(path: Path) -> None:
    """Wait until a file's content, or the names in a folder, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """`sync` a folder and all that is in it, for files that another program or library wrote."""
    for path in (*folder.rglob("*"), folder):
        sync(path)


@contextmanager
def _staged(path: Path, content: bytes | str) -> Iterator[Path]:
    """Yield a synced file beside `path`; sync the folder once the caller has put it in place."""
    descriptor, name = tempfile.mkstemp(dir=private_folder(path.parent), prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    sync(path.parent)
