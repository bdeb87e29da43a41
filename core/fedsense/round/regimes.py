"""What each privacy mode changes about a round. Whatever needs torch is loaded late."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fedsense.privacy.clipping_bound import ClippingBound
from fedsense.privacy.dp_aggregator import NoisyMean
from fedsense.rules.aggregation import Aggregator
from fedsense.rules.checks import Check, Tally
from fedsense.rules.participation import Timing
from fedsense.rules.v1.alignment import AlignmentCheck
from fedsense.rules.v1.heads_only import for_sharing
from fedsense.rules.v1.noisy_alignment import NoisyAlignmentCheck
from fedsense.spec.family import Family
from fedsense.spec.published import Blueprint
from fedsense.task.compatibility import central_leaks, local_leaks, refuse
from fedsense.wire.layout import WEIGHTS

if TYPE_CHECKING:
    from fedsense.round.curating import Curator
    from fedsense.round.methods import Methods
    from fedsense.training.problem import Problem


class Regime:
    """That of a task without noise. Making any other refuses methods that would leak."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._settings = blueprint.settings

    def vet(self, problem: "Problem") -> None:
        """Refuses a model that cannot be made private."""

    def filter(
        self, checks: Sequence[Check], aggregator: Aggregator
    ) -> tuple[Sequence[Check], Aggregator]:
        return checks, aggregator

    def curator(self, methods: "Methods", tallies: Mapping[str, Tally]) -> "Curator":
        from fedsense.round.curating import OpenCurator

        return OpenCurator(methods)

    def published(self, timings: dict[str, Timing]) -> dict[str, Timing]:
        return timings

    def disclosures(self, timings: dict[str, Timing]) -> Iterator[str]:
        """For an audit: what a report tells that it must not."""
        if timings != self.published(timings):
            yield "the report gives training times, which the task's epsilon does not cover"


class _PrivateRegime(Regime):
    def published(self, timings: dict[str, Timing]) -> dict[str, Timing]:
        """How long training takes depends on the data, and no noise hides it."""
        return dict.fromkeys(timings, Timing())


class LocalRegime(_PrivateRegime):
    """The noise is in each update already, so the round may do as it likes with them."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        refuse("local", local_leaks(blueprint))
        [self._heading] = for_sharing(
            self._settings, [NoisyAlignmentCheck(blueprint.sizes[WEIGHTS])]
        )

    def filter(
        self, checks: Sequence[Check], aggregator: Aggregator
    ) -> tuple[Sequence[Check], Aggregator]:
        """Noise blinds the course check. No masked group meets twice, so none has a record."""
        # By name, since sharing only the head wraps it.
        courses = [at for at, check in enumerate(checks) if check.name == AlignmentCheck.name]
        if courses and not self._settings.privacy.secure_aggregation:
            checks = [*checks[: courses[0]], self._heading, *checks[courses[0] :]]
        return checks, aggregator

    def vet(self, problem: "Problem") -> None:
        from fedsense.privacy.gradients import vet_model

        vet_model(problem.network().module, problem.schema.shape)


class CentralRegime(_PrivateRegime):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        refuse("central", central_leaks(blueprint))

    def filter(
        self, checks: Sequence[Check], aggregator: Aggregator
    ) -> tuple[Sequence[Check], Aggregator]:
        return [ClippingBound(self._settings)], NoisyMean()

    def curator(self, methods: "Methods", tallies: Mapping[str, Tally]) -> "Curator":
        from fedsense.round.curating import PrivateCurator

        return PrivateCurator(methods, tallies)


REGIMES = Family[Regime](
    "regime",
    {
        "none": "fedsense.round.regimes:Regime",
        "local": "fedsense.round.regimes:LocalRegime",
        "central": "fedsense.round.regimes:CentralRegime",
    },
)
