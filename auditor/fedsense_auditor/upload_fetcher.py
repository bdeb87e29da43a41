"""Check 4 for what came in to a round: updates, or edges' sums and the originals that they keep."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from fedsense.limits import LIMITS
from fedsense.round.edge_reports import EdgeReport
from fedsense.round.methods import Methods
from fedsense.round.report import Report
from fedsense.topologies.edges.messages import largest_sum_bytes
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SEAL_BYTES
from fedsense_auditor.checks import Check
from fedsense_auditor.fetcher import Fetcher, Order
from fedsense_auditor.results import Notes
from fedsense_chain.records import Settlement

LARGEST_SEALED_BYTES = LIMITS.reference_bytes + SEAL_BYTES

# For each of the two rounds that are fetched at a time.
_MEMORY_BYTES = 64 << 20
_EXPIRED = "updates are no longer kept, which is allowed once the dispute window has closed"
_AT_THE_EDGES = "edges keep the updates, and only a full audit insists on having them"


class Coming(NamedTuple):
    """A round's uploads, on their way into `buffer`."""

    number: int
    buffer: UploadBuffer
    orders: list[Order]


class UploadFetcher:
    """Unless the audit is `full`, sealed objects are only shown to be available."""

    def __init__(
        self, methods: Methods, fetcher: Fetcher, notes: Notes, expired: Collection[int], full: bool
    ) -> None:
        self._methods, self._fetcher, self._notes = methods, fetcher, notes
        self._expired, self._full = expired, full
        # Each edge's histories after the last round of its that counted, and their content.
        self._histories: dict[str, tuple[str | None, bytes | None]] = {}

    def order(self, number: int, settlement: Settlement) -> Coming:
        coming, size = (
            Coming(number, UploadBuffer(_MEMORY_BYTES), []),
            self._methods.uploads.upload_bytes,
        )
        if self._methods.uploads.direct:
            excuse = _EXPIRED if number in self._expired else ""
            for each in (entry.submission for entry in settlement.entries):
                self._add(coming, f"the update of {each.author}", each.update, size, excuse)
        return coming

    def collect(self, coming: Coming, report: Report | None) -> UploadBuffer:
        """All that a replay of the round takes, as far as it can be had."""
        if report is not None:
            self._notes.make(Check.REPORTS, coming.number, self._lineage_faults(report))
            for edge in report.edges:
                self._order_from(edge, report, coming)
        for arrive in coming.orders:
            arrive()
        if report is not None:
            self._carry_histories(report, coming.buffer)
        return coming.buffer

    def _order_from(self, edge: EdgeReport, report: Report, coming: Coming) -> None:
        methods, whose = self._methods, f"of edge {edge.edge}"
        self._add(coming, f"the sum {whose}", edge.sum, largest_sum_bytes(methods.definition.sizes))
        excuse = _EXPIRED if coming.number in self._expired else "" if self._full else _AT_THE_EDGES
        for cid in edge.kept(report.receipts):
            if cid == edge.histories:
                self._add(coming, f"the histories {whose}", cid, LARGEST_SEALED_BYTES, excuse)
            else:
                self._add(coming, f"an update {whose}", cid, methods.uploads.upload_bytes, excuse)

    def _add(self, coming: Coming, subject: str, cid: str, most: int, excuse: str = "") -> None:
        def keep(content: bytes) -> bytes:
            if self._full or not self._methods.uploads.encrypted:
                coming.buffer.put(cid, content)
            return b""

        order = self._fetcher.order(subject, cid, most, coming.number, keep=keep, excuse=excuse)
        coming.orders.append(order)

    def _lineage_faults(self, report: Report) -> Iterator[str]:
        for each in report.edges:
            if each.histories_before not in (None, self._histories.get(each.edge, (None,))[0]):
                yield f"edge {each.edge} went on from other histories than its last round left"

    def _carry_histories(self, report: Report, buffer: UploadBuffer) -> None:
        for each in report.edges:
            before, content = self._histories.get(each.edge, (None, None))
            if before and content:
                buffer.put(before, content)
            if not report.outcome.decision.void:
                self._histories[each.edge] = each.histories, buffer.get(each.histories or "")
