"""Between core's specs, reports and rosters, and the ledger's terms, settlements and accounts.

A coordinator writes what these give, and an auditor expects it.
"""

import math
from collections.abc import Sequence

from fedsense.round.report import Report
from fedsense.rules.reputation import Roster
from fedsense.spec.published import Spec
from fedsense.task.methods import load_methods
from fedsense.wire.layout import chunks
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import Entry, Outcome, Settlement, Terms, least_bond


def terms_for(spec: Spec, cid: str, model_root: str, operator: str, coordinator: str) -> Terms:
    """`cid` is that of the spec's stored bytes, which a later version might not write alike."""
    settings, methods = spec.settings, load_methods(spec)
    return Terms(
        operator=operator,
        coordinator=coordinator,
        spec=cid,
        model=spec.initial_model,
        model_root=model_root,
        chunks=len(chunks(spec.sizes)),
        sections=len(spec.sizes),
        linear=methods.aggregator.linear and methods.uploads.opens_each_update,
        rounds=settings.rounds,
        reward=settings.reward,
        min_updates=settings.min_updates,
        window=math.ceil(settings.dispute_window),
        bond=least_bond(settings.reward),
    )


def settlement_for(report: Report, report_cid: str, *, last: bool) -> Settlement:
    entries = tuple(
        Entry(
            submission=receipt.submission,
            conduct=verdict.conduct_of(receipt.submission.author),
            pay=pay,
            weights=tuple(verdict.weights[section] for section in sorted(verdict.weights)),
        )
        for receipt, verdict, pay in report.lines()
    )
    outcome = Outcome(
        report=report_cid,
        model=report.outcome.model,
        model_root=report.outcome.model_root,
        void=report.outcome.decision.void,
        last=last,
    )
    return Settlement(task=report.task, round=report.round, entries=entries, outcome=outcome)


def read_roster(
    ledger: Ledger, spec: Spec, operator: str, candidates: Sequence[str], block: int
) -> Roster:
    operators = list(dict.fromkeys([operator, *(spec.settings.trusted_operators or ())]))
    held = ledger.evidence(operators, candidates, block)
    evidence = {
        address: {
            each: held[each][address]
            for each in operators
            if held[each][address].good or held[each][address].bad
        }
        for address in candidates
    }
    return Roster(block=block, operator=operator, evidence=evidence)
