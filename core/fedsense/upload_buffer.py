"""Holds a round's uploads: in memory up to a budget, and after that in a temporary file.

`tempfile.SpooledTemporaryFile` would copy an update each time that the rules read it.
"""

import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.update import Section, Update

_Reader = Callable[[], NDArray[Any]]


class UploadBuffer(Mapping[str, bytes]):
    """Maps the CID of each encrypted upload to its content. Any thread may use it."""

    def __init__(self, memory_bytes: int = 256 << 20) -> None:
        self._room = memory_bytes
        self._uploads: dict[str, Callable[[], bytes]] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, cid: str, content: bytes) -> None:
        if self._fits(len(content)):
            self._uploads[cid] = lambda: content
        else:
            read = self._write(np.frombuffer(content, np.uint8))
            self._uploads[cid] = lambda: read().tobytes()

    def hold(self, update: Update) -> Update:
        """Returns the decrypted update itself or, past the budget, one that reads from the file."""
        sections = update.sections.items()
        if self._fits(sum(section.values.nbytes for _, section in sections)):
            return update
        written = {name: (self._write(values), exponent) for name, (values, exponent) in sections}
        return Update(_SectionsOnDisk(written), update.salt)

    def close(self) -> None:
        """Without this, the file lasts as long as any update that reads from it."""
        with self._lock:
            self._uploads.clear()
            if self._file is not None:
                self._file.close()

    def __getitem__(self, cid: str) -> bytes:
        return self._uploads[cid]()

    def __contains__(self, cid: object) -> bool:
        return cid in self._uploads

    def __iter__(self) -> Iterator[str]:
        return iter(self._uploads)

    def __len__(self) -> int:
        return len(self._uploads)

    def _fits(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._room
            self._room -= size if fits else 0
            return fits

    def _write(self, values: NDArray[Any]) -> _Reader:
        with self._lock:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = file.seek(0, 2)
            file.write(values.data)
            file.flush()
        return partial(_mapped, file, self._lock, values.dtype, offset, len(values))


def _mapped(
    file: IO[bytes], lock: threading.Lock, dtype: np.dtype[Any], offset: int, length: int
) -> NDArray[Any]:
    """Each reader maps the file anew, so that its pages are freed when that reader is done."""
    with lock:
        return np.asarray(np.memmap(file, dtype, "r", offset, (length,)))


class _SectionsOnDisk(Mapping[str, Section]):
    def __init__(self, sections: dict[str, tuple[_Reader, int]]) -> None:
        self._sections = sections

    def __getitem__(self, name: str) -> Section:
        read, exponent = self._sections[name]
        return Section(read(), exponent)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sections)

    def __len__(self) -> int:
        return len(self._sections)
