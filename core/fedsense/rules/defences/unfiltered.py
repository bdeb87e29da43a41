"""Plain FedAvg. Only updates that are malformed, or give no finite loss, are refused."""

from collections.abc import Sequence
from typing import ClassVar

from fedsense.rules.aggregation import Aggregator
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.checks import Check
from fedsense.rules.checks.finite import FiniteLoss
from fedsense.wire.records import Record


class Unfiltered(Record):
    title: ClassVar[str] = "No filter"
    summary: ClassVar[str] = "The quickest rounds. One faulty participant can spoil the model."

    def checks(self, has_reference: bool) -> Sequence[Check]:
        return [FiniteLoss()] if has_reference else []

    def aggregator(self) -> Aggregator:
        return FedAvg()
