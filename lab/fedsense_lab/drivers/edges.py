"""The driver of a fleet behind edges."""

from contextlib import AbstractContextManager
from functools import cached_property

from fedsense.round.contribution import Contribution
from fedsense.round.state import ServerState
from fedsense.task.draft import reference_evaluator
from fedsense.task.methods import load_methods
from fedsense_client import Link, Platform
from fedsense_lab.drivers.edge_hosts import EdgeHosts, SimulatedEdges, edge_count, edge_numbers
from fedsense_lab.drivers.star import TopologyDriver


class EdgeDriver(TopologyDriver):
    def gathered(self, state: ServerState, contributions: list[Contribution]) -> list[Contribution]:
        return self._simulated.relay(state, contributions)

    def hosting(self, operator: Platform, task: int) -> AbstractContextManager[None]:
        return self._hosts.serving(operator, Link(operator.link.platform), [task])

    def edge_of(self) -> dict[str, str]:
        return {who: self._hosts.addresses[at] for who, at in edge_numbers(self.fleet).items()}

    @cached_property
    def _hosts(self) -> EdgeHosts:
        return EdgeHosts(edge_count(self.fleet))

    @cached_property
    def _simulated(self) -> SimulatedEdges:
        draft = self.fleet.draft
        reference = reference_evaluator(draft.definition, draft.reference)
        return SimulatedEdges(self.fleet, load_methods(draft.definition), reference)
