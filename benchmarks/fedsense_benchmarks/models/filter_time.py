"""The time that a round takes under each filter, from the opened updates to its report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from time import process_time

from fedsense.round.contribution import Contribution
from fedsense.round.state import ServerState
from fedsense_lab.drafts import with_equal_pay
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet
from fedsense_lab.simulation import simulate_rounds


class _TimedDriver(TopologyDriver):
    _gathered_at = 0.0

    def gathered(self, state: ServerState, contributions: list[Contribution]) -> list[Contribution]:
        self._gathered_at = process_time()
        return contributions

    def round_times(self) -> Iterator[float]:
        for _ in simulate_rounds(self.fleet, driver=self):
            yield process_time() - self._gathered_at


def time_filters(fleet: Fleet, filters: Sequence[str]) -> dict[str, dict[str, float]]:
    """The median of CPU time. The filters take turns by the round, so all meet the same load."""
    drivers = [
        _TimedDriver(replace(fleet, draft=with_equal_pay(fleet.draft, name))) for name in filters
    ]
    # A filter that voids a round has more of them.
    rounds = list(zip(*(driver.round_times() for driver in drivers), strict=False))
    medians = [median(seconds) for seconds in zip(*rounds, strict=True)]
    return {
        name: {"ms": 1000 * seconds, "ratio": seconds / medians[-1]}
        for name, seconds in zip(filters, medians, strict=True)
    }
