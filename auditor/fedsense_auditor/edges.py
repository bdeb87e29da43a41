"""Check 4 for a round that went through edges: their sums, and the originals that they keep."""

from collections.abc import Iterator

from fedsense.limits import LIMITS
from fedsense.round.report import Report
from fedsense.round.rulebook import Rulebook
from fedsense.topologies.edges.parcels import largest_sum_bytes
from fedsense.wire.sealing import SEAL_BYTES
from fedsense_auditor.checks import Check
from fedsense_auditor.results import Notes
from fedsense_auditor.shelf import Shelf

_AT_THE_EDGES = "edges keep the updates, and only a full audit insists on having them"


class EdgeObjects:
    def __init__(self, rulebook: Rulebook, shelf: Shelf, notes: Notes) -> None:
        self._rulebook, self._shelf, self._notes = rulebook, shelf, notes
        # Each edge's histories after the last round of its that counted, and their content.
        self._histories: dict[str, tuple[str | None, bytes | None]] = {}

    def fetch(self, number: int, report: Report, *, full: bool, expired: bool) -> dict[str, bytes]:
        """By CID: all that a replay of the round takes, as far as it can be had."""
        self._notes.make(Check.REPORTS, number, self._lineage_faults(report))
        shelf, sizes = self._shelf, self._rulebook.blueprint.sizes
        excuse = {} if expired else {"excuse": _AT_THE_EDGES}
        orders, found = {}, dict[str, bytes | None]()
        for each in report.edges:
            subject = f"the sum of edge {each.edge}"
            orders[each.sum] = shelf.order(
                subject, each.sum, largest_sum_bytes(sizes), number, keep=full
            )
            for cid in each.kept(report.receipts):
                is_histories = cid == each.histories
                orders[cid] = shelf.order(
                    f"{'the histories' if is_histories else 'an update'} of edge {each.edge}",
                    cid,
                    LIMITS.reference_bytes + SEAL_BYTES
                    if is_histories
                    else self._rulebook.upload_bytes,
                    number,
                    keep=full,
                    expired=expired or not full,
                    **excuse,
                )
        found |= {cid: order() for cid, order in orders.items()}
        for each in report.edges:
            before, content = self._histories.get(each.edge, (None, None))
            if before:
                found[before] = content
            if not report.outcome.decision.void:
                self._histories[each.edge] = each.histories, found.get(each.histories or "")
        return {cid: content for cid, content in found.items() if content is not None}

    def _lineage_faults(self, report: Report) -> Iterator[str]:
        for each in report.edges:
            if each.histories_before not in (None, self._histories.get(each.edge, (None,))[0]):
                yield f"edge {each.edge} went on from other histories than its last round left"
