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
from fedsense_auditor.fetcher import Fetcher, PendingObject
from fedsense_auditor.results import AuditNotes
from fedsense_chain.records import Settlement

LARGEST_SEALED_BYTES = LIMITS.reference_bytes + SEAL_BYTES

# For each of the two rounds that are fetched at a time.
_MEMORY_BYTES = 64 << 20
_EXPIRED = "updates are no longer kept, which is allowed once the dispute window has closed"
_AT_THE_EDGES = "edges keep the updates, and only a full audit insists on having them"


class PendingUploads(NamedTuple):
    """A round's uploads, on their way into `buffer`."""

    number: int
    buffer: UploadBuffer
    objects: list[PendingObject]


class UploadFetcher:
    """Unless the audit is `full`, sealed objects are only shown to be available."""

    def __init__(
        self,
        methods: Methods,
        fetcher: Fetcher,
        notes: AuditNotes,
        expired: Collection[int],
        full: bool,
    ) -> None:
        self._methods, self._fetcher, self._notes = methods, fetcher, notes
        self._expired, self._full = expired, full
        # The CID and content of each edge's private state, after its last round that counted.
        self._private_states: dict[str, tuple[str | None, bytes | None]] = {}

    def prefetch(self, number: int, settlement: Settlement) -> PendingUploads:
        pending = PendingUploads(number, UploadBuffer(_MEMORY_BYTES), [])
        size = self._methods.uploads.upload_bytes
        # Other uploads are not on the platform's IPFS, and only the report says who keeps them.
        if self._methods.uploads.direct:
            why_optional = _EXPIRED if number in self._expired else ""
            for each in (entry.submission for entry in settlement.entries):
                self._add(pending, f"the update of {each.author}", each.update, size, why_optional)
        return pending

    def collect(self, pending: PendingUploads, report: Report | None) -> UploadBuffer:
        """All that a replay of the round takes, as far as it can be had."""
        if report is not None:
            self._notes.make(Check.REPORTS, pending.number, self._lineage_faults(report))
            for edge in report.edges:
                self._prefetch_from(edge, report, pending)
        for wait in pending.objects:
            wait()
        if report is not None:
            self._carry_private_states(report, pending.buffer)
        return pending.buffer

    def _prefetch_from(self, edge: EdgeReport, report: Report, pending: PendingUploads) -> None:
        methods, whose = self._methods, f"of edge {edge.edge}"
        self._add(
            pending, f"the sum {whose}", edge.sum, largest_sum_bytes(methods.definition.sizes)
        )
        why_optional = (
            _EXPIRED if pending.number in self._expired else "" if self._full else _AT_THE_EDGES
        )
        for cid in edge.kept(report.receipts):
            if cid == edge.histories:
                self._add(
                    pending, f"the private state {whose}", cid, LARGEST_SEALED_BYTES, why_optional
                )
            else:
                self._add(
                    pending, f"an update {whose}", cid, methods.uploads.upload_bytes, why_optional
                )

    def _add(
        self, pending: PendingUploads, subject: str, cid: str, most: int, why_optional: str = ""
    ) -> None:
        def keep(content: bytes) -> bytes:
            if self._full or not self._methods.uploads.encrypted:
                pending.buffer.put(cid, content)
            return b""

        fetched = self._fetcher.prefetch(
            subject, cid, most, pending.number, keep=keep, why_optional=why_optional
        )
        pending.objects.append(fetched)

    def _lineage_faults(self, report: Report) -> Iterator[str]:
        for each in report.edges:
            if each.histories_before not in (None, self._private_states.get(each.edge, (None,))[0]):
                yield f"edge {each.edge} went on from another private state than it last left"

    def _carry_private_states(self, report: Report, buffer: UploadBuffer) -> None:
        for each in report.edges:
            before, content = self._private_states.get(each.edge, (None, None))
            if before and content:
                buffer.put(before, content)
            if not report.outcome.decision.void:
                self._private_states[each.edge] = each.histories, buffer.get(each.histories or "")
