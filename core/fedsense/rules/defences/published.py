"""Published defences, for comparison and for choice. Each takes the options of its checks."""

from collections.abc import Sequence
from typing import cast

from pydantic import Field

from fedsense.rules.aggregation import Aggregator
from fedsense.rules.aggregation.fedavg import Mean
from fedsense.rules.aggregation.trimming import MiddleMean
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


class FoolsGold(FoolsGoldCheck, _OneCheck, _Unweighted):
    """The mean of all updates, each shrunk by its weight."""


class RoniThenFoolsGold(_Unweighted):
    roni: RoniCheck = RoniCheck()
    foolsgold: FoolsGoldCheck = FoolsGoldCheck()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [*super().checks(has_reference), self.roni, self.foolsgold]


class MultiKrum(KrumCheck, _OneCheck, _Unweighted):
    """The mean of the most central updates."""


class Median(Unfiltered):
    def aggregator(self) -> Aggregator:
        return MiddleMean(50)


class TrimmedMean(Unfiltered):
    trim_percent: int = Field(30, ge=0, lt=50)

    def aggregator(self) -> Aggregator:
        return MiddleMean(self.trim_percent)


class FlTrust(_Unweighted):
    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [*super().checks(has_reference), TrustCheck()]


class AccuracyReputation(AccuracyCheck, _OneCheck):
    """FedAvg of the updates that keep up with the rest."""
