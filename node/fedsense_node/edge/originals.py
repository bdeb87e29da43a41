"""The sealed updates and private states that an edge keeps, and how an auditor comes by them."""

from contextlib import suppress
from pathlib import Path

from fedsense.errors import BadInputError, NotFoundError, UnreachableError
from fedsense.files import write_private
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.wire.cid import cid_of
from fedsense_chain.content import ContentStore, Gateway, NotLocatedError
from fedsense_chain.errors import UnavailableError
from fedsense_client import Platform
from fedsense_node.edge.uplink import Uplink


class Originals:
    """A folder with a file for each CID."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, content: bytes) -> str:
        write_private(self._folder / (cid := cid_of(content)), content)
        return cid

    def __contains__(self, cid: str) -> bool:
        return cid.isalnum() and len(cid) < 100 and (self._folder / cid).is_file()

    def read(self, cid: str) -> bytes:
        if cid not in self:
            raise NotFoundError(f"this edge holds no object {cid}")
        return (self._folder / cid).read_bytes()

    def hand_over(self, uplink: Uplink) -> int:
        """Gives the platform all that settled rounds need of this edge, and says how many."""
        platform, handed = uplink.platform, 0
        for settled in platform.rounds(uplink.task):
            report = Report.parse(platform.get(settled.report, LARGEST_REPORT_BYTES))
            for own in (each for each in report.edges if each.edge == uplink.signer.address):
                for cid in own.kept(report.receipts):
                    uplink.hand_over(settled.number, self.read(cid))
                    handed += 1
        return handed


class WithEdges:
    """A store that asks a task's edges for what it lacks. It learns of them from the reports."""

    def __init__(self, store: ContentStore, *, is_local: bool = False) -> None:
        """Only a task on this machine, with `is_local`, may name edges on this machine."""
        self._store, self._is_local = store, is_local
        self._edge_of: dict[str, str] = {}
        # Each edge's latest round, and its address then.
        self._urls: dict[str, tuple[int, str]] = {}
        # None for an address that is out of reach.
        self._gateways: dict[str, Gateway | None] = {}

    def get(self, cid: str, max_bytes: int) -> bytes:
        try:
            content = self._store.get(cid, max_bytes)
        except (UnavailableError, NotLocatedError):
            if cid not in self._edge_of:
                raise
            return self._from_edge(self._edge_of[cid], cid, max_bytes)
        # A cheap test, so that only reports with edges are parsed a second time.
        if content.startswith(b"{") and b'"edges":[{' in content:
            with suppress(BadInputError):
                self._learn(Report.parse(content))
        return content

    def _learn(self, report: Report) -> None:
        for each in report.edges:
            self._edge_of |= dict.fromkeys(each.kept(report.receipts), each.edge)
            self._urls[each.edge] = max(self._urls.get(each.edge, (0, "")), (each.round, each.url))

    def _from_edge(self, edge: str, cid: str, max_bytes: int) -> bytes:
        _, url = self._urls[edge]
        try:
            if url not in self._gateways:
                server = Platform(url)
                if server.link.is_local and not self._is_local:
                    raise BadInputError("a task elsewhere may not point at this machine")
                self._gateways[url] = Gateway(server.link.platform, session=server.http.session)
            if gateway := self._gateways[url]:
                return gateway.get(cid, max_bytes)
        except (UnavailableError, BadInputError) as error:
            raise UnavailableError(f"the edge does not give it: {error}") from None
        except UnreachableError:
            self._gateways[url] = None
        raise NotLocatedError(f"the edge is out of reach at {url!r}")
