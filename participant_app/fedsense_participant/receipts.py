"""A participant's receipts for one task. They are its proof in a dispute."""

from pathlib import Path
from typing import Literal

from fedsense.files import write_private
from fedsense.wire.messages import Domain, Receipt
from fedsense.wire.records import Record


class KeptReceipt(Record):
    format: Literal[1] = 1
    domain: Domain
    receipt: Receipt


class ReceiptBook:
    def __init__(self, folder: Path, domain: Domain) -> None:
        self._folder, self._domain = folder, domain

    def add(self, receipt: Receipt) -> None:
        kept = KeptReceipt(domain=self._domain, receipt=receipt)
        write_private(self._path(receipt.submission.round), kept.to_bytes())

    def has(self, round_number: int) -> bool:
        return self._path(round_number).exists()

    def __len__(self) -> int:
        return sum(1 for _ in self._folder.glob("round-*.json"))

    def all(self) -> list[Receipt]:
        paths = sorted(self._folder.glob("round-*.json"))
        return [KeptReceipt.parse(path.read_bytes(), str(path)).receipt for path in paths]

    def _path(self, round_number: int) -> Path:
        return self._folder / f"round-{round_number:06}.json"
