"""Checks 13 and 14 at each edge: its part of the round is run again from the originals."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from fedsense.round.edge_reports import EdgeReport
from fedsense.round.report import Report
from fedsense.round.state import ServerState
from fedsense.topologies.edges.judge import with_worth, worth_of
from fedsense.topologies.edges.round import run_at_edge
from fedsense.topologies.edges.uploads import EdgeUploads
from fedsense_auditor.checks import NEED_THE_KEY, Check
from fedsense_auditor.replay import Replayer


class EdgeReplayer(Replayer):
    def check_uploads(
        self, number: int, report: Report, before: ServerState, sealed: Mapping[str, bytes]
    ) -> None:
        for each in report.edges:
            needed = {*each.kept(report.receipts), each.histories_before} - {None}
            if not needed <= sealed.keys():
                self._notes.skip(NEED_THE_KEY, number, "an edge's work, without its originals")
                continue
            with self._notes.making(Check.MEASUREMENTS, number):
                for check, fault in self._edge_faults(each, report, before, sealed):
                    self._notes.fail(check, number, f"edge {each.edge} signed falsely: {fault}")

    def _edge_faults(
        self, edge: EdgeReport, report: Report, before: ServerState, sealed: Mapping[str, bytes]
    ) -> Iterator[tuple[Check, str]]:
        methods, authors = self._methods, set(edge.authors)
        uploads = EdgeUploads(methods.definition)
        submissions = [each for each in report.uploads.submissions if each.author in authors]
        contributions = uploads.open_each(submissions, sealed.__getitem__, self.key)
        start, end = (
            self.open_state(before.model, before.public, sealed[cid] if cid else None)
            for cid in (edge.histories_before, edge.histories)
        )
        run = partial(run_at_edge, methods, start, contributions, self._reference)
        try:
            result = run(edge.verdicts)
        except Exception:
            # A forged figure may break the rules. A run on our own figures still shows which it is.
            for fault in self._measurement_faults(edge.verdicts, run().measured):
                yield Check.MEASUREMENTS, fault
            raise
        faults = list(self._measurement_faults(edge.verdicts, result.measured))
        yield from ((Check.MEASUREMENTS, fault) for fault in faults)
        if faults:
            return

        faults += self._worth_faults(edge.verdicts, result.verdicts)
        if result.state.packed_private != end.packed_private:
            faults.append("what its filter remembers is not what the updates give")
        if with_worth(result.verdicts, worth_of([edge.verdicts])) != edge.verdicts:
            faults.append("its verdicts do not follow from its measurements")
        yield from ((Check.MEASUREMENTS, fault) for fault in faults)
        sent = uploads.open_sum(edge, sealed[edge.sum], self.key).total.sections
        if not all(np.array_equal(sent[name], due) for name, due in result.total.sections.items()):
            yield Check.AGGREGATE, "its sum is not that of the updates that it accepted"
