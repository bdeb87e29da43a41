"""Checks the chain and IPFS against the receipts that the agents hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fedsense.errors import BadInputError
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.wire.messages import Receipt
from fedsense_auditor import audit
from fedsense_auditor.receipt_checks import entry_for
from fedsense_chain.events import FaultProven, NoticeGiven, Refunded, SettledRound
from fedsense_client import Platform
from fedsense_platform.backend import Backend


@dataclass
class Observations:
    """What a run saw, and what it did."""

    receipts: set[Receipt] = field(default_factory=set)
    # Receipts that were given after a backup that was then restored.
    undone: set[Receipt] = field(default_factory=set)
    # Objects that were deleted from IPFS, and those whose copy in the database went too.
    unpinned: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)
    ended_by_a_loss: set[int] = field(default_factory=set)
    cuts_that_lost_blocks: int = 0


def check_invariants(backend: Backend, tasks: Sequence[int], notes: Observations) -> dict[str, Any]:
    """For tasks that are over, and are all that their operator has had."""
    for receipt in notes.undone:
        with suppress(BadInputError):
            Platform(backend.settings.local_url).dispute(receipt)
    rounds = {task: backend.ledger.rounds(task) for task in tasks}
    faults, findings = Counter[str](), list[str]()
    for task, settled in rounds.items():
        receipts = [it for it in notes.receipts - notes.undone if it.submission.task == task]
        faults.update(_of_receipts(backend, settled, receipts, notes))
        faults.update(_of_money(backend, task, settled))
        findings += _findings(backend, task, receipts, notes)
    faults.update(
        accounts_that_differ=_accounts_that_differ(backend, rounds),
        power_cuts_that_lost_blocks=notes.cuts_that_lost_blocks,
        objects_not_put_back=len(backend.ipfs.missing(notes.unpinned - notes.lost)),
        audit_findings=len(findings),
    )
    counts = {
        "tasks": len(tasks),
        "rounds": sum(map(len, rounds.values())),
        "receipts": len(notes.receipts - notes.undone),
        "receipts_undone_by_restores": len(notes.undone),
    }
    return {**counts, **faults, "findings": findings, "ok": not any(faults.values())}


def _of_receipts(
    backend: Backend,
    rounds: Sequence[SettledRound],
    receipts: Sequence[Receipt],
    notes: Observations,
) -> dict[str, int]:
    by_number = {each.end.round: each.settlement for each in rounds}
    kept = [
        entry_for(receipt, settlement)
        for receipt in receipts
        if (settlement := by_number.get(receipt.submission.round))
    ]
    # A stop cuts short the round that is open.
    whole = rounds[:-1] if rounds[-1].end.task in notes.ended_by_a_loss else rounds
    reports = [
        Report.parse(backend.ipfs.get(cid, LARGEST_REPORT_BYTES))
        for each in whole
        if (cid := each.end.outcome.report) not in notes.lost
    ]
    return {
        "receipts_not_settled": len(receipts) - sum(entry is not None for entry in kept),
        "rounds_settled_twice": len(rounds) - len(by_number),
        "turns_missed": sum(len(report.selected) - len(report.receipts) for report in reports),
    }


def _of_money(backend: Backend, task: int, rounds: Sequence[SettledRound]) -> dict[str, int]:
    ledger = backend.ledger
    terms, state = ledger.publication(task).terms, ledger.task(task)
    pays = [sum(entry.pay for entry in each.settlement.entries) for each in rounds]
    refunded = sum(each.escrow + each.bond for each in ledger.events(Refunded, task=task))
    accounted_for = sum(pays) + refunded + state.escrow + state.bond
    return {
        "rounds_paid_above_the_reward": sum(pay > terms.reward for pay in pays),
        "tasks_whose_money_differs": int(accounted_for != terms.escrow + terms.bond),
        "escrows_not_returned": int(state.escrow > 0),
        "disputes_begun_or_won": sum(
            len(ledger.events(kind, task=task)) for kind in (NoticeGiven, FaultProven)
        ),
    }


def _accounts_that_differ(backend: Backend, rounds: dict[int, list[SettledRound]]) -> int:
    """Participants whose earnings are not the sum of their pay."""
    owed = Counter[str]()
    for each in (each for settled in rounds.values() for each in settled):
        owed.update({entry.submission.author: entry.pay for entry in each.settlement.entries})
    accounts = backend.ledger.accounts(backend.task(min(rounds)).operator_address, list(owed))
    return sum(accounts[who].earned != pay for who, pay in owed.items())


def _findings(
    backend: Backend, task: int, receipts: Sequence[Receipt], notes: Observations
) -> Iterator[str]:
    """Those of the full audit, apart from the absence of what the run deleted for good."""
    key = backend.task_key(backend.task(task))
    for finding in audit(backend.ledger, backend.ipfs, task, key=key, receipts=receipts).findings:
        if not any(cid in finding.message for cid in notes.lost):
            yield f"Task {task}: {finding}"
