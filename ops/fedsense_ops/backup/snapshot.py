"""Copying a folder as it was at one moment."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fedsense.files import private_folder

ATTEMPTS = 20


def files_in(folder: Path) -> list[Path]:
    return sorted(each for each in folder.rglob("*") if each.is_file())


class FolderSnapshot:
    """A copy of a folder that another program writes to."""

    def __init__(
        self, source: Path, target: Path, listing: Callable[[Path], list[Path]] = files_in
    ) -> None:
        self._source, self._target, self._listing = source, private_folder(target), listing
        self._copied: dict[Path, tuple[int, int]] = {}

    def update(self) -> bool:
        """Copies what has changed. Returns whether no file changed meanwhile."""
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
        found = {
            file.relative_to(self._source): file.stat() for file in self._listing(self._source)
        }
        return {name: (each.st_size, each.st_mtime_ns) for name, each in found.items()}
