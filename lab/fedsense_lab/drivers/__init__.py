"""Topology drivers: all that the lab does differently under each topology."""

import pkgutil
from pathlib import Path

from fedsense_lab.clients import Clients
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet

# By name, so that a star does not load the code of edges and peers. Any other is driven as a star.
_DRIVERS = {
    "coalitions": "fedsense_lab.drivers.coalitions:CoalitionDriver",
    "edge": "fedsense_lab.drivers.edges:EdgeDriver",
    "forks": "fedsense_lab.drivers.forks:ForkDriver",
}


def driver_for(
    fleet: Fleet, folder: Path | None = None, clients: Clients | None = None
) -> TopologyDriver:
    named = _DRIVERS.get(fleet.draft.definition.settings.topology.name)
    driver: type[TopologyDriver] = pkgutil.resolve_name(named) if named else TopologyDriver
    return driver(fleet, folder, clients)
