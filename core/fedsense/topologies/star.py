"""The default topology."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from fedsense.errors import NotFoundError
from fedsense.wire.model import Model
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.learner import Learner
    from fedsense.round.intake import Intake, Reader, Uploads
    from fedsense.round.judge import Decision
    from fedsense.round.methods import Methods
    from fedsense.round.run import Round
    from fedsense.rules.checks import Check, Tally
    from fedsense.rules.verdicts import MeasuredUpdate


class Star(Record):
    title: ClassVar[str] = "One centre"
    summary: ClassVar[str] = "Everyone sends their update to the platform, which keeps one model."
    unprovable: ClassVar[tuple[str, ...]] = ()
    command: ClassVar[str] = "join"
    seals_uploads: ClassVar[bool] = True
    pay_terms: ClassVar[tuple[str, ...]] = ()
    about_export: ClassVar[tuple[str, ...]] = ()

    @property
    def spare_models(self) -> int:
        return 0

    def vet(self, methods: "Methods") -> None:
        pass

    def intake(self, methods: "Methods") -> "Intake":
        from fedsense.privacy.secure_aggregation import Grouped
        from fedsense.round.open import Singly

        return (Grouped if methods.settings.privacy.secure_aggregation else Singly)(methods)

    def checks(self, of_the_defence: Sequence["Check"]) -> Sequence["Check"]:
        return of_the_defence

    def disclosures(self, leaves: list[str], readers: list[str]) -> tuple[list[str], list[str]]:
        return leaves, readers

    def released(self, model: Model, group: int | None = None) -> Model:
        if group is not None:
            raise NotFoundError("this task does not fork, so it has no groups")
        return model

    def equip(self, learner: "Learner") -> None:
        pass

    def public_cases(
        self,
        methods: "Methods",
        uploads: "Uploads",
        read: "Reader",
        tallies: Mapping[str, "Tally"],
    ) -> Sequence["MeasuredUpdate"]:
        return ()

    def round_type(self) -> type["Round"]:
        from fedsense.round.run import Round

        return Round

    def judge(self) -> Callable[..., "Decision"]:
        from fedsense.round.judge import decide

        return decide
