"""Reading a file or folder that another program keeps adding to."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import sleep, time
from typing import TypeVar

from fedsense.data.files.unpacking import table_paths
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

# Each file's name, size and time of change.
Stamp = frozenset[tuple[str, int, int]]
_Read = TypeVar("_Read")

_REST_SECONDS = 0.25


def live(options: ReadOptions) -> ReadOptions:
    """For files whose last line may be half written."""
    return options.model_copy(update={"growing": True})


def read_as_it_stands(
    read: Callable[[ReadOptions], _Read], path: Path, options: ReadOptions
) -> _Read:
    """A last line with no line end counts, unless it is still changing or is plainly cut short."""
    if not options.growing and _is_at_rest(path):
        with suppress(BadInputError):
            return read(options)
    return read(live(options))


def _is_at_rest(path: Path) -> bool:
    before = stamp(path)
    age = time() - max((changed for _, _, changed in before), default=0) / 1e9
    sleep(min(max(_REST_SECONDS - age, 0), _REST_SECONDS))
    return stamp(path) == before


def stamp(path: Path) -> Stamp:
    """It changes when the file does, or any table in the folder. No content is read."""
    found = []
    for file in table_paths(path) if path.is_dir() else [path]:
        with suppress(OSError):  # a logger may be rotating its files
            stat = file.stat()
            found.append((str(file), stat.st_size, stat.st_mtime_ns))
    return frozenset(found)


def has_rows(path: Path) -> bool:
    return any(size for _, size, _ in stamp(path))
