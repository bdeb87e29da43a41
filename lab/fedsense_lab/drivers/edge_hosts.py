"""Runs a fleet's edges, each in a process of its own."""

import multiprocessing
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from fedsense.errors import FedsenseError
from fedsense_auditor.keys import KeyFile
from fedsense_client import Link, Platform
from fedsense_node.edge.server import ListenSettings, run_edge
from fedsense_node.edge.uplink import name_edge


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
        context, hosts, pipes = multiprocessing.get_context("spawn"), [], []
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
                    pipes.append(ours)
                _hear_from(pipes)
                yield
                for pipe in pipes:
                    pipe.send(hand_over)
                _hear_from(pipes)
            finally:
                for host in filter(lambda each: each.pid, hosts):
                    host.terminate()
                    host.join()


def _hear_from(pipes: "Sequence[Connection[object, object]]") -> None:
    for pipe in pipes:
        try:
            failure = pipe.recv()
        except EOFError:
            failure = "its process died"
        if failure:
            raise FedsenseError(f"an edge of the fleet failed: {failure}")


def _host(
    link: Link, tasks: Sequence[int], folder: Path, pipe: "Connection[object, object]"
) -> None:
    """It ends with the run, even one that is killed, since the pipe then closes."""
    with suppress(KeyboardInterrupt, EOFError):
        try:
            with run_edge(link, tasks, folder, ListenSettings()) as services:
                pipe.send(None)
                for service in services if pipe.recv() else ():
                    service.originals.hand_over(service.uplink)
            pipe.send(None)
        except FedsenseError as error:
            pipe.send(str(error))
