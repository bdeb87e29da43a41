"""Where a round's opened updates wait: in memory, and past a budget in a file with no name."""

import tempfile
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from fedsense.wire.update import Section, Update

_MEMORY_BYTES = 256 << 20


class _Place(NamedTuple):
    offset: int
    length: int
    exponent: int


class _OnDisk(Mapping[str, Section]):
    """Maps a section anew for each reader, so that its pages are let go when the reader is done."""

    def __init__(self, file: IO[bytes], lock: threading.Lock, places: dict[str, _Place]) -> None:
        self._file, self._lock, self._places = file, lock, places

    def __getitem__(self, name: str) -> Section:
        offset, length, exponent = self._places[name]
        with self._lock:
            values = np.memmap(self._file, np.int16, "r", offset, (length,))
        return Section(np.asarray(values), exponent)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Spool:
    def __init__(self, memory_bytes: int = _MEMORY_BYTES) -> None:
        self._room = memory_bytes
        self._lock = threading.Lock()

    def put(self, update: Update) -> Update:
        """The same update, wherever it now lies."""
        with self._lock:
            self._room -= sum(section.values.nbytes for section in update.sections.values())
            if self._room >= 0:
                return update
            places = {}
            for name, (values, exponent) in update.sections.items():
                places[name] = _Place(self._file.seek(0, 2), len(values), exponent)
                self._file.write(values.data)
            self._file.flush()
            return Update(_OnDisk(self._file, self._lock, places), update.salt)

    @cached_property
    def _file(self) -> IO[bytes]:
        """It goes when the last of its updates does."""
        return tempfile.TemporaryFile()
