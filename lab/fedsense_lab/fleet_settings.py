"""The `[fleet]` table of a task file."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fedsense.spec.family import Options
from fedsense.spec.settings import Crowd
from fedsense.wire.records import Record
from fedsense_lab.devices import Device
from fedsense_lab.populations import Populations


class Attackers(Options):
    """Some of the fleet's own sites. Other keys are the attack's options."""

    attack: str
    count: NonNegativeInt = 1
    from_round: PositiveInt = 1
    # The first round for which they are there at all.
    joins: PositiveInt = 1
    # Each of them takes part under so many keys.
    keys: Annotated[int, Field(ge=1, le=1000)] = 1


Hour = Annotated[int, Field(ge=0, le=24)]
Metres = Annotated[int, Field(ge=0, le=10**7)]


class Uneven(Record):
    """Some honest sites, which have less to give than the rest."""

    count: NonNegativeInt = 1
    # They keep only their first examples, or those from one hour of the day until another.
    rows: PositiveInt | None = None
    hours: tuple[Hour, Hour] | None = None
    # The share of rounds that they miss.
    offline: Annotated[float, Field(ge=0, lt=1)] = 0.0
    joins: PositiveInt = 1


PartitionName = Literal["file", "random", "rows", "turns", "season", "dirichlet"]


class FleetSettings(Record):
    files: str
    test_files: str | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    partition: PartitionName = "file"
    size: Crowd | None = None
    rows: PositiveInt | None = None
    alpha: PositiveFloat = 0.5
    processes: Annotated[int, Field(ge=1, le=256)] = 1
    # For topology = "edge". Sites are assigned to them round-robin.
    edges: Annotated[int, Field(ge=1, le=64)] = 2
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 0
    attackers: tuple[Attackers, ...] = ()
    uneven: tuple[Uneven, ...] = ()
    devices: tuple[Device, ...] = ()
    populations: Populations | None = None
    # For coalitions: metres east and north of each site, or else the usual distance between them.
    places: tuple[tuple[Metres, Metres], ...] = ()
    spacing: Annotated[float, Field(gt=0, le=100_000)] = 250.0
