"""Defences: the checks that a round runs, and how what they accept is put together."""

from collections.abc import Sequence
from typing import Protocol

from fedsense.rules.aggregation import Aggregator
from fedsense.rules.checks import Check
from fedsense.spec.family import Family


class Defence(Protocol):
    def checks(self, has_reference: bool) -> Sequence[Check]: ...

    def aggregator(self) -> Aggregator: ...


DEFENCES = Family[Defence](
    "defence",
    {
        "default": "fedsense.rules.v1.defence:DefaultFilter",
        "none": "fedsense.rules.defences.unfiltered:Unfiltered",
        "roni": "fedsense.rules.defences.published:Roni",
        "foolsgold": "fedsense.rules.defences.published:FoolsGold",
        "roni+foolsgold": "fedsense.rules.defences.published:RoniThenFoolsGold",
        "multi-krum": "fedsense.rules.defences.published:MultiKrum",
        "median": "fedsense.rules.defences.published:Median",
        "trimmed-mean": "fedsense.rules.defences.published:TrimmedMean",
        "fltrust": "fedsense.rules.defences.published:FlTrust",
        "accuracy-reputation": "fedsense.rules.defences.published:AccuracyReputation",
    },
)
