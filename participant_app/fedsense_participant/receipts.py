"""A participant's receipts for one task. They are its proof in a dispute."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Literal

from fedsense.errors import BadInputError
from fedsense.files import write_private
from fedsense.limits import LIMITS
from fedsense.wire.messages import Domain, Receipt
from fedsense.wire.records import Record

_IDENTITY = attrgetter("author", "task", "round")


class KeptReceipt(Record):
    format: Literal[1] = 1
    domain: Domain
    receipt: Receipt


def read_receipts(path: Path) -> list[KeptReceipt]:
    """A book's file, or any of its lines that someone has copied out."""
    with path.open("rb") as file:
        found = _parsed(iter(partial(file.readline, LIMITS.document_bytes), b""), path)
    if not found:
        raise BadInputError(f"{path} holds no receipt")
    return found


class ReceiptBook:
    """One file with a line for each receipt, since appending is quicker than creating a file."""

    def __init__(self, folder: Path, domain: Domain) -> None:
        self._path, self._domain = folder / "receipts.jsonl", domain
        self._upload, self._is_ready = folder / "last-upload", False

    def add(self, receipt: Receipt) -> None:
        """Only one agent may add at a time."""
        if not self._is_ready:
            write_private(self._path, b"".join(line + b"\n" for line in self._lines()))
        # After a write that was cut short, the file must be mended before the next.
        self._is_ready = False
        with self._path.open("ab") as file:
            file.write(KeptReceipt(domain=self._domain, receipt=receipt).to_bytes() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._is_ready = True
        self._rounds.add(receipt.submission.round)

    def keep_upload(self, sealed: bytes) -> None:
        """For a platform that is restored before the round settles. Its CID shows any damage."""
        with suppress(OSError):
            self._upload.write_bytes(sealed)

    def last_upload(self) -> bytes:
        return self._upload.read_bytes() if self._upload.exists() else b""

    def of_round(self, round_number: int) -> Receipt | None:
        """The last, since a restored platform may give a round's receipts anew."""
        given = (
            each for each in reversed(self.readable()) if each.submission.round == round_number
        )
        return next(given, None)

    def latest(self) -> Receipt | None:
        return next(reversed(self.readable()), None)

    def readable(self) -> list[Receipt]:
        """Unlike `all`, it keeps receipts that were replaced, and skips damaged lines."""
        return list(filter(None, map(_receipt_in, self._lines())))

    def has(self, round_number: int) -> bool:
        """As of the first time that this was asked, and what this book has added since."""
        return round_number in self._rounds

    def __len__(self) -> int:
        return len(self._lines())

    def all(self) -> list[Receipt]:
        """The last receipt of each round. A damaged line raises."""
        return [kept.receipt for kept in _parsed(self._lines(), self._path)]

    @cached_property
    def _rounds(self) -> set[int]:
        return {each.submission.round for each in self.readable()}

    def _lines(self) -> list[bytes]:
        """Without a last one that is being written, or that a crash cut short."""
        *whole, rest = (self._path.read_bytes() if self._path.exists() else b"").split(b"\n")
        return whole if _receipt_in(rest) is None else [*whole, rest]


def _receipt_in(line: bytes) -> Receipt | None:
    """A damaged line must not keep an agent from work: sending again gets the same receipt."""
    with suppress(BadInputError):
        return _parse(line).receipt
    return None


def _parse(line: bytes, subject: str = "") -> KeptReceipt:
    return KeptReceipt.parse(line.removeprefix(BOM_UTF8), subject)


def _parsed(lines: Iterable[bytes], path: Path) -> list[KeptReceipt]:
    """The last for each author, task and round."""
    numbered = enumerate(lines, 1)
    read = (_parse(line, f"{path}, line {at}") for at, line in numbered if line.strip())
    latest = {_IDENTITY(kept.receipt.submission): kept for kept in read}
    return list(latest.values())
