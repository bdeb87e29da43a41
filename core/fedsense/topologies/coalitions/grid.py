"""What electricity costs a set of microgrids that trade with each other.

Each step is a single IEEE 754 operation or a sum of integers, so all machines get the same cost.

In each hour, cost = buy * (unmet need + line loss) - sell * unused surplus + shortfall * max(error,
0) - spill * max(-error, 0), where error is the members' summed actual minus forecast demand. A line
loses (flow / volts)² * ohms_per_km * length, and costs upkeep * length a day.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fedsense.data.examples import Examples
from fedsense.rules.integers import ONE
from fedsense.wire.records import Record

HOURS = 24
_MOST_WATTS = 10**9

Watts = Annotated[int, Field(ge=-_MOST_WATTS, le=_MOST_WATTS)]
Metres = Annotated[int, Field(ge=-(10**7), le=10**7)]
Price = Annotated[float, Field(ge=0, le=1000)]
Integers = NDArray[np.int64]


class Profile(Record):
    """All that a microgrid makes public of itself and its readings."""

    east: Metres
    north: Metres
    # The mean of load less generation, in each hour of the day.
    day: Annotated[tuple[Watts, ...], Field(min_length=HOURS, max_length=HOURS)]
    # By how much a step's change misses the usual change at that hour, on average.
    surprise: Annotated[Watts, Field(ge=0)]

    @classmethod
    def of(cls, examples: Examples, east: int, north: int) -> Self:
        """The examples' target is load less generation, in kW."""
        if examples.times is None:
            hours = (examples.starts + examples.window - 1) % HOURS
        else:
            hours = examples.times.astype("datetime64[h]").astype(np.int64) % HOURS
        now, after = watts(examples.targets[:, :2]).T
        counts = np.bincount(hours, minlength=HOURS)

        def typical(values: Integers) -> Integers:
            means = np.bincount(hours, values, HOURS) / np.maximum(counts, 1)
            return np.where(counts, means, values.mean()).round().astype(np.int64)

        surprise = round(np.abs(after - now - typical(after - now)[hours]).mean())
        day = typical(now).tolist()
        return cls(east=east, north=north, day=day, surprise=min(surprise, _MOST_WATTS))

    def figures(self) -> dict[str, int]:
        """As a report records it."""
        by_hour = {f"hour/{hour:02}": power for hour, power in enumerate(self.day)}
        return by_hour | {"east": self.east, "north": self.north, "surprise": self.surprise}

    @classmethod
    def from_figures(cls, figures: Mapping[str, int]) -> Self:
        day = [figures.get(f"hour/{hour:02}") for hour in range(HOURS)]
        rest = {key: figures.get(key) for key in ("east", "north", "surprise")}
        return cls.parse({"day": day, **rest}, "a microgrid's profile")


def watts(kilowatts: NDArray[Any]) -> Integers:
    whole = np.rint(kilowatts.astype(np.float64) * 1000)
    return np.asarray(whole.clip(-_MOST_WATTS, _MOST_WATTS), np.int64)


class Grid(Record):
    """Prices and lines. Costs are for a day, in millionths of the prices' currency."""

    buy: Price = Field(0.22, title="Price of a kWh from the main grid")
    sell: Price = Field(0.05, title="Price that the main grid pays for a kWh")
    shortfall: Price = Field(0.4, title="Price of a kWh that the forecast left out")
    spill: Price = 0.0
    upkeep: Annotated[float, Field(ge=0, le=10**6)] = Field(
        5.0,
        title="Cost of a kilometre of line for a day",
        description="More keeps coalitions small.",
    )
    ohms_per_km: Annotated[float, Field(ge=0, le=1000)] = 1.28
    volts: Annotated[float, Field(ge=1, le=10**6)] = 230.0

    @model_validator(mode="after")
    def _no_gain_from_a_wrong_forecast(self) -> Self:
        if not self.spill <= self.sell <= self.buy <= self.shortfall:
            raise ValueError("prices must be in the order spill <= sell <= buy <= shortfall")
        return self

    def expected_cost(self, members: Sequence[Profile]) -> int:
        """On the typical day, with errors of forecast that are independent between members."""
        error = np.sqrt(float(sum(each.surprise**2 for each in members)))
        # Half of the time it is short, and half of the time over.
        settling = _for_a_day(error * (self.shortfall - self.spill) / 2)
        return self._trading(members, np.array([each.day for each in members])) + settling

    def cost(self, members: Sequence[Profile], forecast: Integers, actual: Integers) -> int:
        """Of trading on a forecast and then settling its error. Both are [members, steps]."""
        error = (actual - forecast).sum(axis=0)
        short, over = int(error.clip(min=0).sum()), -int(error.clip(max=0).sum())
        settling = _for_a_day((short * self.shortfall - over * self.spill) / len(error))
        return self._trading(members, forecast) + settling

    def _trading(self, members: Sequence[Profile], demand: Integers) -> int:
        """Each has a line to a bus at their centre, over which surplus meets need pro rata."""
        places = np.array([(each.east, each.north) for each in members])
        offsets = places - places.sum(axis=0) // len(places)
        metres = np.sqrt((offsets * offsets).sum(axis=1)).astype(np.int64)
        need, surplus = demand.clip(min=0).sum(axis=0), -demand.clip(max=0).sum(axis=0)
        traded = np.minimum(need, surplus)
        flows = np.abs(demand) * (traded / np.maximum(np.where(demand > 0, need, surplus), 1))
        amperes, ohms = flows / self.volts, metres[:, None] * (self.ohms_per_km / 1000)
        lost = np.minimum(amperes * amperes * ohms, flows).astype(np.int64)
        bought, sold = int((need - traded).sum() + lost.sum()), int((surplus - traded).sum())
        energy = _for_a_day((bought * self.buy - sold * self.sell) / demand.shape[1])
        return energy + round(int(metres.sum()) * self.upkeep * (ONE // 1000))


def _for_a_day(watts_times_price: float) -> int:
    return round(watts_times_price * (HOURS * ONE // 1000))
