"""Received readings, kept as JSON Lines with one file for each day in UTC."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from fedsense.errors import BadInputError
from fedsense.files import private_folder, write_private
from fedsense.limits import LIMITS
from fedsense_participant.feeds.file import stamp
from fedsense_participant.feeds.payloads import MOST_COLUMNS, Row


class DayFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = private_folder(folder)
        self._lock = threading.Lock()
        self._columns: set[str] = set()
        self._size = self._measure()

    def append(self, rows: Sequence[Row]) -> None:
        """The rows are on the disk when this returns."""
        days: dict[str, list[str]] = defaultdict(list)
        for row in rows:
            cells = {"time": row.time.isoformat(timespec="microseconds"), **row.cells}
            days[f"{row.time:%Y-%m-%d}.jsonl"].append(json.dumps(cells, ensure_ascii=False) + "\n")
        contents = {name: "".join(lines).encode(errors="replace") for name, lines in days.items()}
        with self._lock:
            self._make_room(rows, sum(map(len, contents.values())))
            for name, content in contents.items():
                _append(self._folder / name, content)

    def _make_room(self, rows: Sequence[Row], size: int) -> None:
        """The folder never grows past what the reader accepts."""
        columns = self._columns.union(*(row.cells for row in rows))
        if len(columns) > MOST_COLUMNS:
            raise BadInputError(f"the feed would have more than {MOST_COLUMNS} columns")
        if self._size + size > LIMITS.data_bytes:
            self._size = self._measure()  # old days may have been moved away
            LIMITS.enforce("data_bytes", self._size + size, f"the folder {self._folder}")
        self._columns, self._size = columns, self._size + size

    def _measure(self) -> int:
        return sum(size for _, size, _ in stamp(self._folder))


def _append(path: Path, content: bytes) -> None:
    if not path.exists():
        write_private(path, content)
        return
    with path.open("r+b") as file:
        _drop_torn_line(file)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _drop_torn_line(file: BinaryIO) -> None:
    """A power cut or a full disk may have left part of a row, which was never acknowledged."""
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    if file.read(1) != b"\n":
        file.seek(0)
        file.seek(file.read().rfind(b"\n") + 1)
        file.truncate()
