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
        "default": "fedsense.rules.defences.calibrated:Calibrated",
        "none": "fedsense.rules.defences.unfiltered:Unfiltered",
    },
)
