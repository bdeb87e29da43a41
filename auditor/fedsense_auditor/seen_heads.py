"""The heads that earlier audits saw, by which a later one notices a rewritten chain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fedsense.files import write_private
from fedsense.wire.messages import Domain
from fedsense.wire.records import Digest, Record


class _SavedHeads(Record):
    format: Literal[1] = 1
    heads: tuple[Digest, ...] = ()


class SeenHeads:
    def __init__(self, folder: Path, domain: Domain, task: int) -> None:
        self._path = path = folder / f"{domain.chain_id}-{domain.contract}-{task}.json"
        self.heads = _SavedHeads.parse(path.read_bytes(), str(path)).heads if path.exists() else ()

    def extend(self, heads: Sequence[str]) -> None:
        """A history that contradicts the kept one never replaces it."""
        if len(heads) > len(self.heads) and tuple(heads[: len(self.heads)]) == self.heads:
            self.heads = tuple(heads)
            write_private(self._path, _SavedHeads(heads=self.heads).to_bytes())
