"""Plain FedAvg. Only malformed updates are refused."""

from collections.abc import Sequence

from fedsense.rules.aggregation import Aggregator
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.checks import Check
from fedsense.wire.records import Record


class Unfiltered(Record):
    def checks(self, has_reference: bool) -> Sequence[Check]:
        return ()

    def aggregator(self) -> Aggregator:
        return FedAvg()
