"""The rules of a round whose updates were measured and summed at edges. They do without torch.

Each edge's people are judged among themselves, and share that edge's weight. An update's weight is
its edge's own for it, in 14 bits, times the edge's factor, in 8. So an edge can sum before it knows
what the others have, and the merged sums are exactly the weighted sum of all the updates.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from fedsense.errors import BadInputError
from fedsense.round.contribution import Contribution
from fedsense.round.edge_reports import EdgeReport, digest_of_submissions
from fedsense.round.intake import Finder, Reader, Uploads, Weigher
from fedsense.round.judge import Appraiser, judge_only
from fedsense.round.methods import Methods
from fedsense.round.open import Singly
from fedsense.round.report import Report
from fedsense.rules.aggregation import Sum
from fedsense.rules.checks import Finding, Tally
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.integers import ONE, apportion, median
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.topologies.edges.messages import open_sum, sum_purpose
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain

FACTOR_BITS = 8
MOST_EDGES = 64
# The figure that says which edge measured a case, and the tally that holds the clipping bound.
EDGE, BOUND = "edge", "bound"


@dataclass(frozen=True, eq=False)
class EdgeSum(Contribution):
    """An edge's people, whose updates the platform never sees."""

    verdicts: Sequence[Verdict]
    total: Sum

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], total: Sum) -> "EdgeSum":
        members = [member for verdict in verdicts for member in verdict.members]
        return cls(members, Reason.UNREADABLE, verdicts, total)


class Relayed(Singly):
    # An edge could cost an honest coordinator its bond, by a wrong sum or by withholding an update.
    opens_singly: ClassVar[bool] = False
    takes_uploads: ClassVar[bool] = False

    def vet(self) -> None:
        settings = self.methods.settings
        if settings.privacy.secure_aggregation:
            raise BadInputError("edges cannot filter masked updates: turn secure aggregation off")
        if obstacle := self.not_a_mean():
            raise BadInputError(f"edges each send one sum, so they cannot work with {obstacle}")

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        submissions = {each.submission.author: each.submission for each in report.receipts}
        if report.groups:
            yield "the report has masked groups, and the task has none"
        if sorted(who for each in report.edges for who in each.authors) != sorted(submissions):
            yield "the edges' reports do not cover each receipt once"
            return
        for each in report.edges:
            is_here = (each.task, each.round) == (report.task, report.round)
            judged = digest_of_submissions(submissions[who] for who in each.authors)
            if not (is_here and each.judged == judged and each.is_signed(domain)):
                yield f"edge {each.edge} did not sign that report, for this round and these updates"
        if report.failure is not None:
            return  # Its verdicts have no figures.
        signed = [each.verdicts for each in report.edges]
        due, worth = {case.name: case for case in cases_of(signed)}, worth_of(signed)
        for verdict in report.outcome.decision.verdicts:
            is_measured = (
                verdict.name in due and verdict.measurement == due[verdict.name].measurement
            )
            if not is_measured or (verdict.accepted and verdict.worth != worth[verdict.name]):
                yield f"the figures of {verdict.name} are not those that its edge signed"

    def objects(self, uploads: Uploads) -> list[str]:
        return [each.sum for each in uploads.edges]

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]:
        return [self.opened(each, read(each.sum), key) for each in uploads.edges]

    def opened(self, report: EdgeReport, sealed_sum: bytes, key: SealingKey) -> EdgeSum:
        purpose = sum_purpose(report.task, report.round, report.edge)
        total = open_sum(sealed_sum, key, purpose, self.methods.blueprint.sizes)
        return EdgeSum.of(report.verdicts, total)

    def findings(
        self, cases: Sequence[MeasuredUpdate], tallies: dict[str, Tally], find: Finder
    ) -> dict[str, Finding]:
        """Each edge starts from the last report's tallies, which follow a person who moves."""
        before = {name: dict(tally) for name, tally in tallies.items()}
        findings: dict[str, Finding] = {}
        for own in _by_edge(cases):
            after = {name: dict(tally) for name, tally in before.items()}
            findings |= find(own, after)
            _merge_changes(tallies, before, after)
        clipping = [check for check in self.methods.checks if isinstance(check, NormCheck)]
        if not clipping:
            return findings
        norms = {it.name: it.measurement.exact["norm"] for it in cases if not it.measurement.fault}
        if bound := before.get(EDGE, {}).get(BOUND):
            for name, norm in norms.items():
                findings[name] = findings[name]._replace(scale=min(bound * ONE // norm, ONE))
        if norms:
            percent = clipping[0].clip_percent
            tallies[EDGE] = {BOUND: max(median(list(norms.values())) * percent // 100, 1)}
        return findings

    def weights(
        self, accepted: Sequence[MeasuredUpdate], weigh: Weigher
    ) -> dict[str, dict[str, int]]:
        return {
            name: {section: (weight >> FACTOR_BITS) * factor for section, weight in own.items()}
            for cases, factor in zip(_by_edge(accepted), factors(accepted).values(), strict=True)
            for name, own in weigh(cases).items()
        }


def factors(accepted: Sequence[MeasuredUpdate]) -> dict[int, int]:
    """Each edge's share, by its accepted people. Rows count only inside an edge."""
    edges = _by_edge(accepted)
    shares = apportion((1 << FACTOR_BITS) - len(edges), [len(own) for own in edges])
    # Each has at least one unit, so that no accepted update goes without weight.
    return {_edge(own[0]): 1 + share for own, share in zip(edges, shares, strict=True)}


def cases_of(edges: Sequence[Sequence[MeasuredUpdate]]) -> list[MeasuredUpdate]:
    """Edges are numbered by their first authors, so that their own keys play no part."""
    return [
        MeasuredUpdate(
            members=case.members,
            measurement=case.measurement.model_copy(
                update={"exact": case.measurement.exact | {EDGE: number}}
            ),
        )
        for number, own in enumerate(sorted(edges, key=lambda own: own[0].name))
        for case in own
    ]


def worth_of(edges: Sequence[Sequence[Verdict]]) -> dict[str, int]:
    return {verdict.name: verdict.worth for own in edges for verdict in own}


def judge_at_edge(
    methods: Methods,
    tallies: Mapping[str, Tally],
    cases: Sequence[MeasuredUpdate],
    appraise: Appraiser,
) -> tuple[Verdict, ...]:
    """With the weights that the edge sums by."""
    return tuple(
        verdict.model_copy(
            update={"weights": {name: it >> FACTOR_BITS for name, it in verdict.weights.items()}}
        )
        for verdict in judge_only(methods, tallies, cases, appraise)
    )


def _edge(case: MeasuredUpdate) -> int:
    return case.measurement.exact.get(EDGE, 0)


def _by_edge(cases: Sequence[MeasuredUpdate]) -> list[list[MeasuredUpdate]]:
    edges = defaultdict(list)
    for case in cases:
        edges[_edge(case)].append(case)
    return [edges[number] for number in sorted(edges)]


def _merge_changes(
    tallies: dict[str, Tally], before: Mapping[str, Tally], after: Mapping[str, Tally]
) -> None:
    for name, tally in after.items():
        old, merged = before.get(name, {}), tallies.setdefault(name, {})
        merged |= {key: value for key, value in tally.items() if old.get(key) != value}
        for key in old.keys() - tally.keys():
            merged.pop(key, None)
