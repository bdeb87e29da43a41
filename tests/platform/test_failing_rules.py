"""A rule that raises on a closed round, and how the operator ends its task."""

import pytest

from fedsense.api import TaskStatus
from fedsense.errors import UnreachableError
from fedsense.privacy.masked_updates import Envelope
from fedsense.rules.payout.equal import Equal
from fedsense.wire.amounts import TOKEN
from fedsense_auditor import audit
from fedsense_auditor.sums import read_sum
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds import actions, inbox, report
from fedsense_platform.rounds.lifecycle import advance, take_step
from tests.platform.masked_round import MaskedRound
from tests.platform.steps import (
    complete_round,
    earnings,
    full_audit,
    joined_task,
    phase_of,
    send_updates,
)


class Flaw:
    """In the payout rule. It shows in rounds of two updates, while it has an `error`."""

    def __init__(self, monkeypatch):
        self.error, self.raised, sound = KeyError("a private label"), 0, Equal.appraise

        def appraise(rule, context, scales):
            if self.error and len(scales) == 2:
                self.raised += 1
                raise self.error
            return sound(rule, context, scales)

        monkeypatch.setattr(Equal, "appraise", appraise)


@pytest.fixture
def flaw(monkeypatch):
    return Flaw(monkeypatch)


def failing_in_round_2(backend):
    task, participants = joined_task(backend, rounds=5, min_updates=2, payout={"name": "equal"})
    complete_round(backend, task, participants)
    receipts = send_updates(backend, task, participants[:2])
    inbox.pass_round(backend, task.id, participants[2].address)
    advance(backend, task.id)
    return task, receipts


def test_the_cause_is_told_and_stop_pays_every_receipt_and_ends_the_task(backend, flaw):
    task, receipts = failing_in_round_2(backend)
    advance(backend, task.id)
    stuck = backend.task(task.id)
    assert flaw.raised == 1
    assert f"round 2: KeyError in {__name__}, line" in stuck.note
    assert "private" not in stuck.note

    actions.stop(backend, task.id)
    advance(backend, task.id)

    ended, last = backend.task(task.id), backend.ledger.round(task.id, 2).settlement
    assert (ended.status, ended.model) == (TaskStatus.STOPPED, stuck.model)
    assert "the rules failed on round 2" in ended.note
    assert [(each.pay, each.conduct) for each in last.entries] == [(50 * TOKEN, 0)] * 2
    assert backend.ledger.balance(task.operator_address) >= 300 * TOKEN
    key = backend.task_key(task)
    assert read_sum(backend.ledger, backend.ipfs, task.id, 2, key).wrong_chunks() == []
    rebuild(backend)
    assert backend.task(task.id).note == ended.note

    public, full = audit(backend.ledger, backend.ipfs, task.id), full_audit(backend, task, receipts)
    assert (public.findings, full.findings) == ((), ())
    assert [each.number for each in full.checks if each.outcome == "partial"] == [9, 13, 14]
    assert any("the coordinator says that the rules failed" in it for it in public.not_checked)
    assert any("they fail here too" in it for it in full.not_checked)

    # Where the rules do give a result, the same record is a false one.
    flaw.error = None
    assert [(it.number, it.round) for it in full_audit(backend, task).findings] == [(13, 2)]


def test_a_stopping_task_fails_its_round_only_after_trying_it_once_more(backend, flaw):
    task, _ = failing_in_round_2(backend)
    actions.stop(backend, task.id)
    seen = [phase_of(backend, task, 2)]
    for _ in range(3):
        take_step(backend, task.id)
        seen.append(phase_of(backend, task, 2))

    assert (seen, flaw.raised) == (["closed", "failed", "reported", "settled"], 2)


def test_a_round_that_cannot_be_unmasked_fails_and_pays_equal_shares(backend, url, monkeypatch):
    masked = MaskedRound(backend, url, 5)
    masked.upload(masked.participants)
    monkeypatch.setattr(Envelope, "open", lambda *_: 1 // 0)
    advance(backend, masked.task.id)
    assert phase_of(backend, masked.task, 1) == Phase.UNMASKING

    actions.stop(backend, masked.task.id)
    take_step(backend, masked.task.id)
    assert phase_of(backend, masked.task, 1) == Phase.FAILED
    advance(backend, masked.task.id)

    assert backend.task(masked.task.id).status == TaskStatus.STOPPED
    assert earnings(backend, masked.task, masked.participants.values()) == [20 * TOKEN] * 5


def test_a_task_that_is_paused_stays_failed(backend, flaw):
    task, _ = failing_in_round_2(backend)
    assert "KeyError" in actions.pause(backend, task.id).note
    actions.stop(backend, task.id)
    advance(backend, task.id)
    assert (backend.task(task.id).status, flaw.raised) == (TaskStatus.STOPPED, 2)


def test_a_mended_rule_judges_the_round_even_as_the_task_stops(backend, flaw):
    task, receipts = failing_in_round_2(backend)
    flaw.error = None
    actions.stop(backend, task.id)
    advance(backend, task.id)

    assert (backend.task(task.id).status, backend.task(task.id).note) == (TaskStatus.STOPPED, "")
    assert {each.outcome for each in full_audit(backend, task, receipts).checks} == {"pass"}


def test_an_outage_is_never_taken_for_the_rules_failing(backend, flaw):
    flaw.error = UnreachableError("IPFS is out of reach")
    task, _ = failing_in_round_2(backend)
    actions.stop(backend, task.id)
    for _ in range(3):
        advance(backend, task.id)

    assert (backend.task(task.id).settled, backend.task(task.id).note) == (1, str(flaw.error))


def test_a_coordinators_false_record_is_no_failure_of_the_rules(backend, url, monkeypatch):
    masked, honest = MaskedRound(backend, url, 5), report.round_groups
    masked.upload(masked.participants)
    advance(backend, masked.task.id)
    masked.answer(masked.participants)

    def emptied(*place):
        return [it.model_copy(update={"survivors": (), "answers": ()}) for it in honest(*place)]

    monkeypatch.setattr(report, "round_groups", emptied)
    with backend.db.writing() as session:
        session.get_one(Round, (masked.task.id, 1)).phase = Phase.FAILED
        session.get_one(Task, masked.task.id).failure = "KeyError in x, line 1"
    advance(backend, masked.task.id)

    assert not full_audit(backend, masked.task).ok
