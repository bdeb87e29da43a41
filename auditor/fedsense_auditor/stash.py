"""Where a round's sealed uploads wait to be opened: in memory, and past a budget in a file."""

import threading
from collections.abc import Iterator, Mapping
from tempfile import SpooledTemporaryFile

_MEMORY_BYTES = 64 << 20


class Stash(Mapping[str, bytes]):
    """By CID. Any thread may add to it or read from it."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 (until `close`)
        self._places: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def put(self, cid: str, content: bytes) -> None:
        with self._lock:
            self._places[cid] = self._file.seek(0, 2), self._file.write(content)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def __getitem__(self, cid: str) -> bytes:
        offset, length = self._places[cid]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)

    def __contains__(self, cid: object) -> bool:
        return cid in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
