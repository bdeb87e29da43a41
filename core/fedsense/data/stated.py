"""What a file says about its readings, outside its cells and the names of its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Stated:
    # The zone of times that give none: a name such as "Europe/Rome", or "UTC+10:00".
    zone: str | None = None
    # The next three go by header.
    units: Mapping[str, str] = field(default_factory=dict)
    # Amounts over an interval, such as energy or rain.
    amounts: frozenset[str] = frozenset()
    # Columns whose value covers the interval that ends at the row's time.
    ends: frozenset[str] = frozenset()
    # The text above the header.
    preamble: str = ""
