"""Files, folders and archives, unpacked within the limit on size."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import zstandard

from fedsense.data.files.sizes import check_size
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

_COMPRESSED: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile)
_TABLE_NAME = re.compile(
    r"[^.~].*\.(csv|tsv|txt|dat|xls[xmb]?|ods|parquet|jsonl?|ndjson)(\.(gz|bz2|xz|zst))?"
    # The market's own names for meter files need no suffix.
    r"|nem12#.*(?<!\.zip)",
    re.IGNORECASE,
)
ZIP = b"PK\x03\x04"


@dataclass(frozen=True)
class File:
    """Unpacked content. A plain file stays on disk, where polars reads it fastest."""

    name: str
    source: Path | bytes
    # Its size before it was unpacked, if it was.
    packed: int | None = None

    def read(self, size: int | None = None) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[:size]
        with _reading(self.name), self.source.open("rb") as stream:
            return stream.read(size)

    def whole_lines(self) -> "File":
        """As it is now, without a last line that has no line end yet."""
        content = self.read()
        end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
        return replace(self, source=content[:end])

    def count(self, byte: bytes) -> int:
        source = self.source
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            blocks = iter(lambda: stream.read(1 << 18), b"")
            return sum(int(np.count_nonzero(np.frombuffer(b, "B") == byte[0])) for b in blocks)

    @property
    def stored_size(self) -> int:
        return self.size if self.packed is None else self.packed

    @property
    def size(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size


def unpack(path: Path) -> File:
    with _reading(str(path)):
        if not path.is_file():
            path.stat()
            raise BadInputError(f"{path} is not a file")
        return _decompressed(File(path.name, path))


def table_files(path: Path) -> Iterator[File]:
    """The file itself, or the tables in a folder or zip archive, in the order of their names."""
    total = 0
    for file in _in_folder(path) if path.is_dir() else _in_archive(unpack(path)):
        total += file.size
        LIMITS.enforce("data_bytes", total, str(path))
        yield file


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """A folder with the archive's files, for readers that go by where files lie."""
    with tempfile.TemporaryDirectory() as folder:
        with _reading(str(path)), zipfile.ZipFile(path) as archive:
            # An empty file takes room too.
            _check_archive(archive, path.stat().st_size, path.name, extra=4096)
            archive.extractall(folder)
        yield Path(folder)


def table_paths(folder: Path) -> list[Path]:
    names = _table_names([str(path.relative_to(folder)) for path in folder.rglob("*")])
    return [folder / name for name in names if (folder / name).is_file()]


def _in_folder(folder: Path) -> Iterator[File]:
    for path in table_paths(folder):
        yield replace(unpack(path), name=str(path.relative_to(folder)))


def _in_archive(file: File) -> Iterator[File]:
    if file.read(4) != ZIP:
        yield file
        return
    with _reading(file.name), zipfile.ZipFile(io.BytesIO(file.read())) as archive:
        _check_archive(archive, file.stored_size, file.name)
        if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
            yield file
            return
        for name in _table_names(archive.namelist()):
            member = _decompressed(_member(archive, name, file.stored_size))
            if member.read(4) != ZIP:
                yield member
            elif not name.lower().endswith((".xlsx", ".xlsm", ".xlsb", ".ods")):
                raise BadInputError(f"{file.name} holds another archive, {name}: unpack it")
            else:
                yield from _in_archive(member)


def _check_archive(archive: zipfile.ZipFile, packed: int, name: str, extra: int = 0) -> None:
    """zipfile stops at the declared sizes, but unpacks a block of bzip2 whole before it looks."""
    members = archive.infolist()
    check_size(sum(member.file_size + extra for member in members), packed, name)
    for member in members:
        if member.compress_type == zipfile.ZIP_BZIP2:
            raw = copy(member)
            raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
            del raw.CRC
            if _decompressed(File(name, archive.read(raw))).size > member.file_size:
                raise zipfile.BadZipFile(f"{member.filename} is larger than it says")


def _member(archive: zipfile.ZipFile, name: str, most: int) -> File:
    """In small pieces, since one may unpack to far more than is declared."""
    with archive.open(name) as stream:
        content = b"".join(iter(lambda: stream.read(1 << 14), b""))
    return File(name, content, min(archive.getinfo(name).compress_size, most))


def _table_names(names: list[str]) -> list[str]:
    """Without hidden files, and with day2 before day10."""
    tables = [
        name
        for name in names
        if _TABLE_NAME.fullmatch(PurePath(name).name)
        and not any(part.startswith(".") for part in PurePath(name).parts)
    ]
    return sorted(tables, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))


def _decompressed(file: File) -> File:
    LIMITS.enforce("data_bytes", file.size, file.name)
    for magic, opener in _COMPRESSED.items():
        if file.read(len(magic)) == magic:
            packed, content = io.BytesIO(file.read()), io.BytesIO()
            with _reading(file.name), opener(packed) as stream:
                while content.write(stream.read(1 << 22)):
                    check_size(content.tell(), packed.tell(), file.name)
            return File(file.name, content.getvalue(), file.stored_size)
    return file


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # an archive with a password, or a rare kind of compression
        raise BadInputError(f"cannot unpack {name}: {error}") from None
    except _DAMAGED as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise BadInputError(f"cannot read {name}: {reason}") from None
