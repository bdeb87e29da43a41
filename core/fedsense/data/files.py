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
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import zstandard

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
    r"[^.~].*\.(csv|tsv|txt|dat|xls[xmb]?|ods|parquet|jsonl?|ndjson)(\.(gz|bz2|xz|zst))?", re.I
)
ZIP = b"PK\x03\x04"
# Readings with times shrink by 50 at the very most; a run of one byte shrinks by 1,000.
_BOMB_RATIO = 250


@dataclass(frozen=True)
class File:
    """Unpacked content. A plain file stays on disk, where polars reads it fastest."""

    name: str
    source: Path | bytes

    def read(self, size: int | None = None) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[:size]
        with _reading(self.name), self.source.open("rb") as stream:
            return stream.read(size)

    def whole_lines(self) -> "File":
        """As it is now, without a last line that has no line end yet."""
        content = self.read()
        return File(self.name, content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1])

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
            unpacked = sum(member.file_size + 4096 for member in archive.infolist())
            _check_size(unpacked, path.stat().st_size, path.name)
            archive.extractall(folder)
        yield Path(folder)


def table_paths(folder: Path) -> list[Path]:
    names = _table_names([str(path.relative_to(folder)) for path in folder.rglob("*")])
    return [folder / name for name in names if (folder / name).is_file()]


def _in_folder(folder: Path) -> Iterator[File]:
    for path in table_paths(folder):
        yield File(str(path.relative_to(folder)), unpack(path).source)


def _in_archive(file: File) -> Iterator[File]:
    if file.read(4) != ZIP:
        yield file
        return
    with _reading(file.name), zipfile.ZipFile(io.BytesIO(file.read())) as archive:
        # zipfile stops at the declared sizes, so they can be believed.
        _check_size(sum(member.file_size for member in archive.infolist()), file.size, file.name)
        if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
            _check_workbook(archive, file.name)
            yield file
            return
        for name in _table_names(archive.namelist()):
            member = _decompressed(File(name, archive.read(name)))
            if member.read(4) != ZIP:
                yield member
            elif not name.lower().endswith((".xlsx", ".xlsm", ".xlsb", ".ods")):
                raise BadInputError(f"{file.name} holds another archive, {name}: unpack it")
            else:
                yield from _in_archive(member)


def _check_workbook(archive: zipfile.ZipFile, name: str) -> None:
    """Its reader takes 32 bytes for every cell up to the farthest, and dies if it cannot."""
    for member in archive.namelist():
        with archive.open(member) as stream:
            last = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', stream.read(4096))
        if last:
            width = sum((letter - 64) * 26**at for at, letter in enumerate(last[1][::-1]))
            subject = f"{name}, whose cells reach {(last[1] + last[2]).decode()},"
            LIMITS.enforce("data_bytes", 32 * width * int(last[2]), subject)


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
                    _check_size(content.tell(), packed.tell(), file.name)
            return File(file.name, content.getvalue())
    return file


def _check_size(unpacked: int, packed: int, name: str) -> None:
    LIMITS.enforce("data_bytes", unpacked, f"{name}, unpacked,")
    if unpacked > max(LIMITS.data_bytes // 32, packed * _BOMB_RATIO):
        raise BadInputError(
            f"{name} unpacks to over {_BOMB_RATIO} times its size, which readings never do. Such "
            f"a file may fill only 1/32 of the limit on data bytes, {LIMITS.data_bytes:,} "
            "(FEDSENSE_MAX_DATA_BYTES)"
        )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # an archive with a password, or a rare kind of compression
        raise BadInputError(f"cannot unpack {name}: {error}") from None
    except _DAMAGED as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise BadInputError(f"cannot read {name}: {reason}") from None
