"""Printing an audit's progress and result."""

from typing import TYPE_CHECKING, Literal

from fedsense_auditor import Audit, audit
from fedsense_cli.output import note, progress, table
from fedsense_ops.record import HomeRecord

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings


def audit_at_home(settings: "Settings", task: int) -> Literal["pass", "fail"]:
    """The full audit that ends a run. Findings go to standard error."""
    home = HomeRecord(settings)
    ledger = home.ledger()
    key = home.task_key(ledger.publication(task).terms.spec)
    with progress("Audit") as bar:
        result = audit(
            ledger,
            home.store(),
            task,
            key=key,
            on_round=lambda done, total: bar.update(done=done, total=total),
        )
    for finding in result.findings:
        note(str(finding))
    return "pass" if result.ok else "fail"


def describe(result: Audit) -> str:
    rows = [(each.number, each.outcome, each.title) for each in result.checks]
    kind = "Full" if result.full else "Public"
    subject = f"task {result.task}" if result.task else "the bundle"
    subject += f" ({result.name})" if result.name else ""
    lines = [table(["No.", "Outcome", "Check"], rows), "", "Not checked:"]
    lines += [f"- {line}" for line in result.not_checked]
    if removed := [f"- {who} in round {it.round}" for it in result.history for who in it.removed]:
        lines += ["", "Removed by the operator:", *removed]
    if result.findings:
        lines += ["", "Findings:", *(f"- {finding}" for finding in result.findings)]
    if result.domain and result.head:
        place = f"{result.domain.contract} on chain {result.domain.chain_id}"
        lines += ["", f"Contract: {place}", f"Head: {result.head}"]
    verdict = "passed" if result.ok else "FAILED"
    if result.ok and any(each.outcome == "partial" for each in result.checks):
        verdict = "passed, with some checks only partly made"
    return "\n".join([*lines, "", f"{kind} audit of {subject}, {result.rounds} rounds: {verdict}."])
