"""The options of the coalitions topology, and the coalitions that they give."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from fedsense.spec.durations import Seconds
from fedsense.topologies.coalitions.anchors import MOST_REACH
from fedsense.topologies.coalitions.formation import Formation, ring
from fedsense.topologies.coalitions.grid import Grid, Profile


class CoalitionOptions(Grid):
    # Trying every split of a coalition takes time that triples with each member.
    most_members: int = Field(8, ge=2, le=10, title="Most members of a coalition")
    # Links on either side, in the ring that a coalition's members form.
    reach: int = Field(2, ge=1, le=MOST_REACH)
    # How long a peer waits for a neighbour that has stopped answering. At most half the deadline.
    patience: Annotated[Seconds, Field(gt=0)] = 20

    def form(self, profiles: Mapping[str, Profile]) -> list[list[str]]:
        """Each coalition, in the order of its ring."""
        stable = Formation(self, profiles, self.most_members).stable()
        return [ring(profiles, members) for members in stable]
