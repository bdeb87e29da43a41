"""Where a task's record is. What is left out is taken from the platform, or else the home."""

from typing import NamedTuple


class RecordLocation(NamedTuple):
    url: str | None = None
    rpc: str | None = None
    ipfs: str | None = None
    contract: str | None = None
