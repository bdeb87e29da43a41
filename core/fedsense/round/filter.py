"""A task's defence as the round runs it: its checks in turn, and then its aggregator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from fedsense.codecs import CODECS
from fedsense.round.contribution import Contribution
from fedsense.round.state import PublicState
from fedsense.rules.aggregation import Aggregator
from fedsense.rules.checks import Check, Finding, MethodState
from fedsense.rules.claims import ClaimCheck
from fedsense.rules.context import RoundContext
from fedsense.rules.defences import DEFENCES
from fedsense.rules.integers import ONE, to_millionths
from fedsense.rules.v1.adapt import adapt_checks
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason
from fedsense.spec.needs import Needs
from fedsense.spec.published import TaskDefinition
from fedsense.training.trainers import TRAINERS
from fedsense.wire.layout import WEIGHTS, Sizes

# Reasons are one stored list, so this has those of masked groups and of topologies too.
_BLAMELESS_FAULTS = {Reason.NO_ROWS, Reason.GROUP_TOO_SMALL, Reason.EMPTY, Reason.WRONG_BASE}


class Filter(Protocol):
    """Secure aggregation and central privacy each wrap one in another."""

    @property
    def checks(self) -> Sequence[Check]: ...

    def malformed(self, contribution: Contribution, fault: Reason) -> Contribution:
        """What a contribution counts as, when its update cannot be applied to the model."""
        ...

    def measure(
        self, context: RoundContext, public_state: PublicState, received: int
    ) -> list[Measurement]:
        """One for each of the context's updates. `received` counts faulty ones too."""
        ...

    def judge(
        self, updates: Sequence[MeasuredUpdate], public_state: dict[str, MethodState]
    ) -> dict[str, Finding]:
        """A finding for each update, by name, in integers alone. It changes the state."""
        ...

    def aggregator(self, public_state: PublicState) -> Aggregator:
        """That of the round which starts from this state."""
        ...


@dataclass(frozen=True)
class CheckFilter:
    """Each check sees only the updates that those before it let through."""

    checks: Sequence[Check]
    defence_aggregator: Aggregator

    def malformed(self, contribution: Contribution, fault: Reason) -> Contribution:
        return replace(contribution, update=fault)

    def measure(
        self, context: RoundContext, public_state: PublicState, received: int
    ) -> list[Measurement]:
        exact: dict[str, list[int]] = {"norm": context.norms}
        approximate: dict[str, list[int]] = {}
        for check in self.checks:
            for name, figures in check.measure(context).items():
                if figures.dtype.kind == "f":
                    approximate[name] = [to_millionths(figure) for figure in figures.tolist()]
                else:
                    exact[name] = figures.tolist()
        return [
            Measurement(
                exponents={name: section.exponent for name, section in update.sections.items()},
                exact={name: figures[at] for name, figures in exact.items()},
                approximate={name: figures[at] for name, figures in approximate.items()},
            )
            for at, update in enumerate(context.updates)
        ]

    def judge(
        self, updates: Sequence[MeasuredUpdate], public_state: dict[str, MethodState]
    ) -> dict[str, Finding]:
        faults = {update.name: update.measurement.fault for update in updates}
        findings = {name: Finding(it, it not in _BLAMELESS_FAULTS) for name, it in faults.items()}
        for check in self.checks:
            remaining = [update for update in updates if findings[update.name].refusal is None]
            if not remaining:
                break
            found = check.judge(remaining, public_state.setdefault(check.name, {}))
            for update, finding in zip(remaining, found, strict=True):
                before = findings[update.name]
                findings[update.name] = finding._replace(
                    scale=before.scale * finding.scale // ONE,
                    trust=max(before.trust * finding.trust // ONE, 1),
                    counts=before.counts and finding.counts,
                )
        return findings

    def aggregator(self, public_state: PublicState) -> Aggregator:
        return self.defence_aggregator


def defence_filter(definition: TaskDefinition, ruled_out: Needs) -> CheckFilter:
    defence, trainer = definition.method(DEFENCES), definition.method(TRAINERS)
    checks = defence.checks(definition.has_reference)
    checks = [check for check in checks if can_run(check, definition.sizes, ruled_out)]
    # Stored tasks need version 1's checks adapted wherever they appear, in a plug-in's list too.
    checks = adapt_checks(checks, definition, definition.method(CODECS))
    if trainer.claims:
        checks = [*checks, ClaimCheck(trainer)]
    return CheckFilter(checks, defence.aggregator())


def can_run(check: Check, sizes: Sizes, ruled_out: Needs) -> bool:
    has_section = getattr(check, "section", WEIGHTS) in (WEIGHTS, *sizes)
    return has_section and ruled_out.isdisjoint(getattr(check, "left_out_without", ()))
