"""Published defences, for comparison and for choice. Each takes the options of its checks."""

from collections.abc import Sequence
from typing import ClassVar, cast

from pydantic import Field

from fedsense.rules.aggregation import Aggregator
from fedsense.rules.aggregation.fedavg import Mean
from fedsense.rules.aggregation.trimmed_mean import MiddleMean
from fedsense.rules.checks import Check
from fedsense.rules.checks.accuracy import AccuracyCheck
from fedsense.rules.checks.foolsgold import FoolsGoldCheck
from fedsense.rules.checks.krum import KrumCheck
from fedsense.rules.checks.roni import RoniCheck
from fedsense.rules.checks.trust import TrustCheck
from fedsense.rules.defences.unfiltered import Unfiltered


class _Unweighted(Unfiltered):
    def aggregator(self) -> Aggregator:
        return Mean()


class _OneCheck(Unfiltered):
    """A defence that is itself a check, so that the check's options are its own."""

    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [*super().checks(has_reference), cast(Check, self)]


class Roni(RoniCheck, _OneCheck):
    """FedAvg of the updates that do no harm."""

    title: ClassVar[str] = "RONI, as published"
    summary: ClassVar[str] = "Refuses whatever raises the loss, honest updates too."


class FoolsGold(FoolsGoldCheck, _OneCheck, _Unweighted):
    """The mean of all updates, each shrunk by its weight."""

    title: ClassVar[str] = "FoolsGold, as published"
    summary: ClassVar[str] = "Mutes those who look alike, honest neighbours too."


class RoniThenFoolsGold(_Unweighted):
    title: ClassVar[str] = "RONI and FoolsGold, as published"
    summary: ClassVar[str] = "For comparison: it refuses most honest updates."
    roni: RoniCheck = RoniCheck()
    foolsgold: FoolsGoldCheck = FoolsGoldCheck()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [*super().checks(has_reference), self.roni, self.foolsgold]


class MultiKrum(KrumCheck, _OneCheck, _Unweighted):
    """The mean of the most central updates."""

    title: ClassVar[str] = "Multi-Krum"
    summary: ClassVar[str] = "Keeps the most central updates. Some are refused every round."


class Median(Unfiltered):
    title: ClassVar[str] = "Median"
    summary: ClassVar[str] = "Resists outliers but pays them. The contract cannot redo it."

    def aggregator(self) -> Aggregator:
        return MiddleMean(50)


class TrimmedMean(Unfiltered):
    title: ClassVar[str] = "Trimmed mean"
    summary: ClassVar[str] = "Drops extremes but pays them. The contract cannot redo it."
    trim_percent: int = Field(30, ge=0, lt=50, title="Dropped from each end, in percent")

    def aggregator(self) -> Aggregator:
        return MiddleMean(self.trim_percent)


class FlTrust(_Unweighted):
    title: ClassVar[str] = "FLTrust"
    summary: ClassVar[str] = "Favours updates like your own data's, so unusual sites lose."

    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [*super().checks(has_reference), TrustCheck()]


class AccuracyReputation(AccuracyCheck, _OneCheck):
    """FedAvg of the updates that keep up with the rest."""

    title: ClassVar[str] = "By accuracy"
    summary: ClassVar[str] = "Refuses updates that score below the rest. Misses backdoors."
