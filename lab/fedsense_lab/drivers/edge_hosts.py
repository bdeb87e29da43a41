"""A fleet's edges: as processes of their own for `run`, and as plain calls for `simulate`."""

import multiprocessing
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from fedsense.errors import FedsenseError
from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.state import ServerState
from fedsense.task.methods import load_methods
from fedsense.topologies.edges.round import run_at_edge
from fedsense.topologies.edges.uploads import EdgeSum
from fedsense.training.evaluator import Evaluator
from fedsense.wire.tensors import Tensors
from fedsense_auditor.keys import KeyFile
from fedsense_client import Link, Platform
from fedsense_lab.fleet import Fleet
from fedsense_node.edge.server import ListenSettings, run_edge
from fedsense_node.edge.uplink import name_edge


def edge_count(fleet: Fleet) -> int:
    return 0 if load_methods(fleet.draft.definition).uploads.direct else fleet.settings.edges


def edge_numbers(fleet: Fleet) -> dict[str, int]:
    """The edge that each member is near to. They are dealt out in turn."""
    count = edge_count(fleet)
    return {site.address: at % count for at, site in enumerate(fleet.active)} if count else {}


class SimulatedEdges:
    """A fleet without edges passes its contributions straight through."""

    def __init__(self, fleet: Fleet, methods: Methods, reference: Evaluator | None) -> None:
        self._methods, self._reference, self._near = methods, reference, edge_numbers(fleet)
        self._private: dict[int, Tensors] = {}
        self._latest: dict[int, Tensors] = {}
        self._state: ServerState | None = None

    def relay(self, state: ServerState, singles: list[Contribution]) -> list[Contribution]:
        if not self._near:
            return singles
        # A void round leaves the very same state, and must leave the edges' private states too.
        if state is not self._state:
            self._private |= self._latest
        self._state, self._latest, sums = state, {}, list[Contribution]()
        for edge in sorted({self._near[each.name] for each in singles}):
            own = [each for each in singles if self._near[each.name] == edge]
            start = replace(state, private=self._private.get(edge, {}))
            result = run_at_edge(self._methods, start, own, self._reference)
            self._latest[edge] = result.state.private
            sums.append(EdgeSum.of(result.verdicts, result.total))
        return sums


class EdgeHosts:
    def __init__(self, count: int) -> None:
        self._keys = [KeyFile.for_new_auditor() for _ in range(count)]
        self.addresses = [key.auditor.address for key in self._keys]

    @contextmanager
    def serving(
        self, operator: Platform, link: Link, tasks: Sequence[int], *, hand_over: bool = True
    ) -> Iterator[None]:
        """The edges reach the platform by `link`. Their folders go with them, so they first hand
        their originals over."""
        context, hosts, lines = multiprocessing.get_context("spawn"), [], []
        with tempfile.TemporaryDirectory(prefix="fedsense-edges-") as folder:
            try:
                for key in self._keys:
                    for task in tasks:
                        name_edge(operator, task, str(key.auditor))
                    key.write(Path(folder) / key.auditor.address / "edge.key")
                    ours, theirs = context.Pipe()
                    arguments = (link, tasks, Path(folder) / key.auditor.address, theirs)
                    hosts.append(context.Process(target=_host, args=arguments, daemon=True))
                    hosts[-1].start()
                    theirs.close()
                    lines.append(ours)
                _hear_from(lines)
                yield
                for line in lines:
                    line.send(hand_over)
                _hear_from(lines)
            finally:
                for host in filter(lambda each: each.pid, hosts):
                    host.terminate()
                    host.join()


def _hear_from(lines: "Sequence[Connection[object, object]]") -> None:
    for line in lines:
        try:
            failure = line.recv()
        except EOFError:
            failure = "its process died"
        if failure:
            raise FedsenseError(f"an edge of the fleet failed: {failure}")


def _host(
    link: Link, tasks: Sequence[int], folder: Path, line: "Connection[object, object]"
) -> None:
    """It ends with the run, even one that is killed, since the line then closes."""
    with suppress(KeyboardInterrupt, EOFError):
        try:
            with run_edge(link, tasks, folder, ListenSettings()) as stations:
                line.send(None)
                for station in stations if line.recv() else ():
                    station.originals.hand_over(station.uplink)
            line.send(None)
        except FedsenseError as error:
            line.send(str(error))
