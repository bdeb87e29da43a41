"""The default topology."""

from typing import TYPE_CHECKING, ClassVar

from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.round.rulebook import Rulebook


class Star(Record):
    title: ClassVar[str] = "One centre"
    summary: ClassVar[str] = "Everyone sends their update to the platform, which keeps one model."

    def vet(self, rulebook: "Rulebook") -> None:
        pass
