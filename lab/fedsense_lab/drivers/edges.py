"""The driver of edges: they are processes in `run`, and plain calls in `simulate`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from fedsense.round.contribution import Contribution
from fedsense.round.state import ServerState
from fedsense.task.draft import reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.topologies.edges.round import EdgeResult, run_at_edge
from fedsense.topologies.edges.uploads import EdgeSum
from fedsense.wire.tensors import Tensors
from fedsense_client import Link, Platform
from fedsense_lab.clients import Clients
from fedsense_lab.drivers.edge_hosts import EdgeHosts
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet, Site
from fedsense_participant.agent import Agent


class EdgeDriver(TopologyDriver):
    def __init__(
        self, fleet: Fleet, folder: Path | None = None, clients: Clients | None = None
    ) -> None:
        super().__init__(fleet, folder, clients)
        count = fleet.settings.edges
        self._hosts = EdgeHosts(count)
        self._edge_of = {site.address: at % count for at, site in enumerate(fleet.active)}
        # Each edge's private state after the last round that counted, and after the latest.
        self._private: dict[int, Tensors] = {}
        self._latest: dict[int, Tensors] = {}
        self._state: ServerState | None = None

    def gathered(self, state: ServerState, contributions: list[Contribution]) -> list[Contribution]:
        # A void round leaves the very same state, and must leave the edges' private states too.
        if state is not self._state:
            self._private |= self._latest
        self._state, self._latest, sums = state, {}, list[Contribution]()
        for edge in sorted({self._edge_of[each.name] for each in contributions}):
            own = [each for each in contributions if self._edge_of[each.name] == edge]
            result = self._run_at_edge(replace(state, private=self._private.get(edge, {})), own)
            self._latest[edge] = result.state.private
            sums.append(EdgeSum.of(result.verdicts, result.total))
        return sums

    def hosting(self, operator: Platform, task: int) -> AbstractContextManager[None]:
        return self._hosts.serving(operator, Link(operator.link.platform), [task])

    def agent(self, site: Site) -> Callable[..., Agent]:
        return partial(Agent, edge=self._hosts.addresses[self._edge_of[site.address]])

    @cached_property
    def _run_at_edge(self) -> Callable[[ServerState, list[Contribution]], EdgeResult]:
        draft = self.fleet.draft
        reference = reference_evaluator(draft.definition, draft.reference)
        return partial(run_at_edge, load_methods(draft.definition), reference=reference)
