"""Checks 13 and 14 at each edge: its part of the round is played again from the originals."""

from collections.abc import Iterator, Mapping

import numpy as np

from fedsense.round.contribution import open_submissions
from fedsense.round.edge_reports import EdgeReport
from fedsense.round.report import Report
from fedsense.round.run import ServerState
from fedsense.topologies.edges.relayed import Relayed, worth_of
from fedsense.topologies.edges.round import EdgeRound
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
        methods, authors, worth = self._methods, set(edge.authors), worth_of([edge.verdicts])
        submissions = [each for each in report.uploads.submissions if each.author in authors]
        contributions = open_submissions(methods, submissions, sealed.__getitem__, self.key)
        start, end = (
            self.track(before.model, before.tallies, sealed[cid] if cid else None)
            for cid in (edge.histories_before, edge.histories)
        )
        again = EdgeRound(methods, start, edge.authors, contributions, self._reference)
        faults = list(self._case_faults(edge.verdicts, again.measure()))
        yield from ((Check.MEASUREMENTS, fault) for fault in faults)
        if faults:
            return

        def appraise(scales: Mapping[str, int]) -> list[int]:
            for name, found in zip(scales, again.appraise(scales), strict=True):
                if not self._tolerance.allows(worth[name], found):
                    faults.append(f"the worth of {name} is not {worth[name]}, but {found}")
            return [worth[name] for name in scales]

        result = again.relay(edge.verdicts, appraise)
        if result.track.packed_histories != end.packed_histories:
            faults.append("what its filter remembers is not what the updates give")
        if result.verdicts != edge.verdicts:
            faults.append("its verdicts do not follow from its measurements")
        yield from ((Check.MEASUREMENTS, fault) for fault in faults)
        sent = Relayed(methods).opened(edge, sealed[edge.sum], self.key).total.sections
        if not all(np.array_equal(sent[name], due) for name, due in result.total.sections.items()):
            yield Check.AGGREGATE, "its sum is not that of the updates that it accepted"
