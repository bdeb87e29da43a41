"""The file that a backup is: a zip that holds a plain label, and one encrypted stream of files.

The stream is a tar archive, compressed by Zstandard and encrypted by Cobblestone-256, under a key
that Argon2id derives from a passphrase. Each part handles a few blocks at a time.
"""

import io
import json
import secrets
import shutil
import tarfile
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any, Final, Literal, cast
from zipfile import BadZipFile, ZipFile

import zstandard
from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from pydantic import Field

from fedsense.errors import BadInputError
from fedsense.files import private_folder
from fedsense.wire.records import Digest, InvalidRecordError, Record
from fedsense_ops.backup.passphrases import Passphrase

FORMAT: Final = "fedsense-backup/2"
UNENCRYPTED_FORMAT: Final = "fedsense-backup/1"
# The name of the label outside the stream too, since every version looks for the format there.
MANIFEST = "manifest.json"

_STREAM = "contents"
_CHECK = b"passphrase check"
_BLOCK_BYTES = 1 << 20
_DAMAGE = (
    *(BadZipFile, NotImplementedError, zlib.error, tarfile.TarError, zstandard.ZstdError),
    *(InvalidTag, InvalidRecordError, EOFError, KeyError, TypeError, ValueError),
)


class Label(Record):
    format: Literal["fedsense-backup/2"] = FORMAT
    salt: Digest
    # An empty message under the key, which tells a wrong passphrase from a damaged stream.
    check: Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]
    # The home that generated the passphrase, unless the user gave one.
    generated_in: str | None = None


class Archive:
    """Takes the files of a backup."""

    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar

    def add_file(self, name: Path | str, file: Path) -> None:
        with file.open("rb") as source:
            self._add(name, source)

    def add_bytes(self, name: Path | str, content: bytes) -> None:
        self._add(name, io.BytesIO(content))

    def _add(self, name: Path | str, source: IO[bytes]) -> None:
        entry = tarfile.TarInfo(Path(name).as_posix())
        entry.size = source.seek(0, io.SEEK_END)
        source.seek(0)
        self._tar.addfile(entry, source)


@contextmanager
def create(file: IO[bytes], passphrase: Passphrase) -> Iterator[Archive]:
    salt = secrets.token_hex(32)
    key = _derive(passphrase.text, salt)
    check = Cobblestone256Encryptor(key, _CHECK).finalize()
    label = Label(salt=salt, check=check.hex(), generated_in=passphrase.home)
    with ZipFile(file, "w") as outer:
        outer.writestr(MANIFEST, label.to_bytes())
        with (
            outer.open(_STREAM, "w", force_zip64=True) as stream,
            _EncryptingWriter(stream, key) as plain,
            zstandard.ZstdCompressor(level=1).stream_writer(cast(IO[bytes], plain)) as packed,
            tarfile.open(fileobj=packed, mode="w|") as tar,
        ):
            yield Archive(tar)


def unpack(path: Path, folder: Path, passphrases: Callable[[str | None], Iterator[str]]) -> None:
    """Returns only if every byte is as it was written. Otherwise `folder` must be thrown away."""
    try:
        with ZipFile(path) as outer:
            described = json.loads(outer.read(MANIFEST))
            if described["format"] == UNENCRYPTED_FORMAT:
                outer.extractall(folder)
                return
            if described["format"] != FORMAT:
                raise BadInputError(
                    f"{path} is in the format {described['format']}. This fedsense reads {FORMAT}"
                )
            label = Label.parse(described)
            keys = (_derive(each, label.salt) for each in passphrases(label.generated_in))
            if (key := next((each for each in keys if _opens(each, label)), None)) is None:
                raise BadInputError(f"that is not the passphrase of {path}")
            with outer.open(_STREAM) as stream:
                _extract(_DecryptingReader(stream, key), folder)
    except _DAMAGE as error:
        cause = "it has changed since it was encrypted" if isinstance(error, InvalidTag) else error
        raise BadInputError(f"{path} is damaged, or not a fedsense backup: {cause}") from None


def _derive(passphrase: str, salt: str) -> bytes:
    """With the second set of costs that RFC 9106 recommends."""
    kdf = Argon2id(salt=bytes.fromhex(salt), length=32, iterations=3, lanes=4, memory_cost=1 << 16)
    # Keyboards differ in how they spell an accented letter.
    return kdf.derive(unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape"))


def _opens(key: bytes, label: Label) -> bool:
    decryptor = Cobblestone256Decryptor(key, _CHECK)
    try:
        decryptor.update(bytes.fromhex(label.check))
        decryptor.finalize()
    except InvalidTag:
        return False
    return True


def _extract(plain: "_DecryptingReader", folder: Path) -> None:
    unpacked = zstandard.ZstdDecompressor().stream_reader(cast(IO[bytes], plain))
    with tarfile.open(fileobj=unpacked, mode="r|") as tar:
        for entry in tar:
            target = (folder / entry.name).resolve()
            if not (entry.isfile() and folder.resolve() in target.parents):
                raise ValueError(f"{entry.name!r} is not a file of a home")
            private_folder(target.parent)
            with target.open("wb") as file:
                shutil.copyfileobj(cast(IO[bytes], tar.extractfile(entry)), file)
    plain.readall()  # Only its last block shows that the stream was not cut short.


class _EncryptingWriter(io.RawIOBase):
    def __init__(self, stream: IO[bytes], key: bytes) -> None:
        self._stream, self._encryptor = stream, Cobblestone256Encryptor(key, FORMAT.encode())

    def write(self, content: Any) -> int:
        self._stream.write(self._encryptor.update(content))
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.write(self._encryptor.finalize())


class _DecryptingReader(io.RawIOBase):
    def __init__(self, stream: IO[bytes], key: bytes) -> None:
        self._blocks, self._block = self._decrypt(stream, key), io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        while not (count := self._block.readinto(buffer)):
            if (block := next(self._blocks, None)) is None:
                break
            self._block = io.BytesIO(block)
        return count

    @staticmethod
    def _decrypt(stream: IO[bytes], key: bytes) -> Iterator[bytes]:
        decryptor = Cobblestone256Decryptor(key, FORMAT.encode())
        while block := stream.read(_BLOCK_BYTES):
            yield decryptor.update(block)
        yield decryptor.finalize()
