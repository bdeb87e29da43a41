"""The checks on what a round's people declared, and on how long they took."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from fedsense.round.methods import Methods
from fedsense.round.report import Report
from fedsense.rules.checks import MethodState
from fedsense.task.declarations import with_declarations
from fedsense.wire.declarations import SignedDeclaration
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain
from fedsense.wire.signatures import declaration_signer


def participation_faults(methods: Methods, report: Report, domain: Domain) -> Iterator[str]:
    """Part of check 8."""
    roster = report.roster
    for who in sorted(roster.evidence.keys() - roster.declarations.keys()) if methods.asks else ():
        yield f"the roster leaves out what {who} declared"
    for who, signed in roster.declarations.items():
        if _signer(domain, report.task, signed) != who:
            yield f"the declaration credited to {who} is not signed by that key"
    if roster.marks and "location" not in methods.asks:
        yield "the roster has marks, and the task takes no locations"
    if report.timings.keys() != {receipt.submission.author for receipt in report.receipts}:
        yield "the timings are not one for each receipt"
    if len(report.receipts) > methods.places:
        yield f"the round took {len(report.receipts)} updates, and has {methods.places} places"


def timing_faults(methods: Methods, report: Report) -> Iterator[str]:
    """Part of check 8."""
    if report.timings != methods.public_timings(report.timings):
        yield "the report gives training times, which the task's epsilon does not cover"


def stale_declaration_faults(report: Report, serials: dict[str, int]) -> Iterator[str]:
    """Part of check 8. `serials` has each person's highest so far, and takes in this round's."""
    for who, signed in report.roster.declarations.items():
        if signed.declaration.serial < serials.get(who, 0):
            yield f"the roster goes back to a declaration that {who} had replaced"
        else:
            serials[who] = signed.declaration.serial


def mark_faults(
    methods: Methods, report: Report, public_state: Mapping[str, MethodState], key: SealingKey
) -> Iterator[str]:
    """Part of check 13. It names no cell, since findings may be shown to anyone."""
    roster = report.roster
    due = with_declarations(
        methods,
        roster,
        roster.declarations,
        public_state,
        task=report.task,
        number=report.round,
        key=key,
    ).marks
    for who in sorted(due.keys() | roster.marks.keys()):
        if roster.marks.get(who) != due.get(who):
            yield f"the mark of {who} is not what the sealed locations give"


# The same declarations come again in every round.
@lru_cache(maxsize=16_384)
def _signer(domain: Domain, task: int, signed: SignedDeclaration) -> str | None:
    digest = signed.declaration.digest
    return declaration_signer(domain, task=task, digest=digest, signature=signed.signature)
