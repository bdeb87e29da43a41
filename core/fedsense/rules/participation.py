"""What the rules know of a round's people, apart from their updates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from fedsense.rules.reputation import Roster
from fedsense.wire.declarations import Declaration
from fedsense.wire.messages import Uint32
from fedsense.wire.records import Record

_SILENCE = Declaration()


class Timing(Record):
    """By the platform's clock, less any time for which it was down."""

    # From the round's opening until the upload began, so with the model's download.
    train_ms: Uint32 = 0
    upload_ms: Uint32 = 0

    @property
    def total_ms(self) -> int:
        return self.train_ms + self.upload_ms


@dataclass(frozen=True)
class Participation:
    number: int = 1
    # Of those who delivered.
    timings: Mapping[str, Timing] = field(default_factory=dict)
    declarations: Mapping[str, Declaration] = field(default_factory=dict)
    marks: Mapping[str, int] = field(default_factory=dict)
    selected: Sequence[str] = ()

    @classmethod
    def of(
        cls, number: int, roster: Roster, selected: Sequence[str], timings: Mapping[str, Timing]
    ) -> Self:
        declarations = {who: signed.declaration for who, signed in roster.declarations.items()}
        return cls(number, timings, declarations, roster.marks, selected)

    def declared(self, address: str) -> Declaration:
        return self.declarations.get(address, _SILENCE)
