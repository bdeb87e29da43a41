"""The default topology."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.round.intake import Intake
    from fedsense.round.judging import Decision
    from fedsense.round.playing import Round
    from fedsense.round.rulebook import Rulebook
    from fedsense.rules.checks import Check


class Star(Record):
    title: ClassVar[str] = "One centre"
    summary: ClassVar[str] = "Everyone sends their update to the platform, which keeps one model."
    unprovable: ClassVar[tuple[str, ...]] = ()

    @property
    def spare_models(self) -> int:
        return 0

    def vet(self, rulebook: "Rulebook") -> None:
        pass

    def intake(self, rulebook: "Rulebook") -> "Intake":
        from fedsense.round.intake.grouped import Grouped
        from fedsense.round.intake.singly import Singly

        return (Grouped if rulebook.settings.privacy.secure_aggregation else Singly)(rulebook)

    def checks(self, of_the_defence: Sequence["Check"]) -> Sequence["Check"]:
        return of_the_defence

    def round_type(self) -> type["Round"]:
        from fedsense.round.playing import Round

        return Round

    def judge(self) -> Callable[..., "Decision"]:
        from fedsense.round.judging import decide

        return decide
