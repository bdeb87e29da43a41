"""The devices of a fleet's sites: how long they take, how often they fail, and their bids.

`simulate` keeps a clock by them without waiting. In `run` an agent really takes that long.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeInt

from fedsense.errors import BadInputError
from fedsense.round.methods import Methods
from fedsense.rules.participation import Timing
from fedsense.spec.durations import Seconds
from fedsense.spec.seeds import generator
from fedsense.task.declarations import Bid

# From round to round a machine's times vary by about this share.
_JITTER = 0.1


class Device(Bid):
    count: NonNegativeInt = 1
    train: Seconds = 0.1
    upload: Seconds = 0.01
    # The share of rounds in which it is asked, and says nothing.
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def timing(self, address: str, number: int) -> Timing | None:
        """None if it drops out of this round."""
        rng = generator(address, "device", number)
        if rng.random() < self.dropout:
            return None
        spent = rng.lognormal(0, _JITTER, 2) * (self.train, self.upload) * 1000
        train, upload = (min(round(each), 2**32 - 1) for each in spent)
        return Timing(train_ms=train, upload_ms=upload)


ORDINARY = Device()


class Arrivals(NamedTuple):
    # The times of those whose updates the round took, in order of arrival.
    timings: dict[str, Timing]
    seconds: float


def assign_devices(devices: Sequence[Device], size: int, seed: int) -> list[Device]:
    """A device for each site. Sites that `fleet.devices` leaves over get an ordinary one."""
    if (wanted := sum(device.count for device in devices)) > size:
        raise BadInputError(f"fleet.devices takes {wanted} of a fleet of {size}")
    assigned = [ORDINARY] * size
    drawn = iter(generator(seed, "devices").permutation(size).tolist())
    for device in devices:
        for at in islice(drawn, device.count):
            assigned[at] = device
    return assigned


def arrivals(methods: Methods, expected: Mapping[str, Timing | None], deadline: float) -> Arrivals:
    """Closes a round as a platform does: when all have reported, when full, or at the deadline."""
    timely = [
        (timing.total_ms, who, timing)
        for who, timing in expected.items()
        if timing and timing.total_ms <= deadline * 1000
    ]
    taken = sorted(timely, key=lambda arrival: arrival[:2])[: methods.places]
    is_complete = len(taken) == min(len(expected), methods.places)
    seconds = max((ms for ms, _, _ in taken), default=0) / 1000 if is_complete else deadline
    return Arrivals({who: timing for _, who, timing in taken}, seconds)
