"""A platform that has forgotten receipts which its chain would still hold it to."""

import pytest

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError, TooLateError
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import sign_receipt
from fedsense_auditor.disputes import advance_receipt_dispute
from fedsense_auditor.keys import KeyFile
from fedsense_auditor.refunds import close_task
from fedsense_ops.backup.backups import back_up
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import create_operator
from fedsense_platform.db.tables import ReceiptRecall
from fedsense_platform.recovery import recall
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds import actions, inbox
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.rounds.phases import held
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import auditors, publication
from tests.platform.participants import draft
from tests.platform.steps import (
    complete_round,
    earnings,
    full_audit,
    join,
    joined_task,
    killed_before_commit,
    model_of,
    pass_window,
    problems,
    restored,
    send_updates,
    stop,
)


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr(held, "_GRACE_SECONDS", 0)


@pytest.fixture
def old(new_backend):
    return new_backend()


@pytest.fixture
def backup(old, tmp_path, redis_url, new_database):
    """`backup()` makes one, and gives a function that restores it."""

    def make():
        back_up(old.settings.home, tmp_path / "backup.zip", old.settings)
        return lambda: restored(
            tmp_path / "backup.zip", tmp_path / "new", redis_url, new_database()
        )

    return make


def hand_back(old, new, receipt):
    submission = receipt.submission
    sealed = old.objects.read(submission.update)
    recall.answer(new, submission.task, submission.author, receipt, sealed)


def expect_no_dispute(backend, receipts):
    for receipt in receipts:
        with pytest.raises(BadInputError, match="records this receipt"):
            advance_receipt_dispute(backend.relayer(), receipt)


def test_a_round_that_the_backup_never_saw_is_settled_with_its_receipts(old, backup):
    task, participants = joined_task(old, rounds=2, defence={})
    restore = backup()
    receipts = complete_round(old, task, participants) + send_updates(old, task, participants[::-1])
    new = restore()

    for receipt in receipts[3:5]:
        hand_back(old, new, receipt)
        advance(new, task.id)
    assert "2 of its 3 known members" in new.task(task.id).note
    with pytest.raises(TooLateError):
        inbox.receive(new, *participants[0].prepare(model_of(new, task), 2))
    hand_back(old, new, receipts[5])
    advance(new, task.id)

    assert new.task(task.id).status == TaskStatus.FINISHED
    expect_no_dispute(new, receipts)
    assert {each.outcome for each in full_audit(new, task, receipts).checks} == {"pass"}


def test_a_round_that_was_open_goes_on_with_the_receipts_given_since(old, backup):
    task, participants = joined_task(old, rounds=1)
    for participant in participants:
        old.signals.mark_online(task.id, participant.address)
    receipts = send_updates(old, task, participants[:1])
    restore = backup()
    receipts += send_updates(old, task, participants[1:2])
    new = restore()

    with pytest.raises(BadInputError, match="not a receipt of this task for this participant"):
        recall.answer(new, task.id, participants[2].address, receipts[1], b"")
    for receipt in receipts:
        hand_back(old, new, receipt)
    recall.answer(new, task.id, participants[2].address, None, b"")
    advance(new, task.id)
    receipts += complete_round(new, task, participants[2:])

    assert [each.number for each in receipts] == [0, 1, 2]
    expect_no_dispute(new, receipts)
    assert full_audit(new, task, receipts).ok


def test_stopping_without_every_answer_keeps_the_bond_and_pays_those_known(old, backup):
    task, participants = joined_task(old, rounds=3, dispute_window="1h")
    restore = backup()
    receipts = send_updates(old, task, participants)
    new = restore()
    hand_back(old, new, receipts[0])

    stop(new, task)
    assert "Notice is given" in new.task(task.id).note
    pass_window(new, task)
    advance(new, task.id)
    assert new.task(task.id).status == TaskStatus.HALTED
    # Whoever was away is paid too, and cannot take the bond.
    advance_receipt_dispute(new.relayer(), receipts[2])
    pass_window(new, task)
    advance(new, task.id)
    assert earnings(new, task, participants) == [50 * TOKEN, 0, 50 * TOKEN]
    assert new.ledger.balance(task.operator_address) == (200 + 200) * TOKEN


def test_a_missing_number_holds_the_round_even_when_the_operator_resumes(old, backup):
    task, participants = joined_task(old)
    restore = backup()
    receipts = send_updates(old, task, participants)
    new = restore()
    hand_back(old, new, receipts[1])
    actions.resume(new, task.id)
    advance(new, task.id)
    assert "is not back" in new.task(task.id).note

    hand_back(old, new, receipts[0])
    advance(new, task.id)
    assert new.task(task.id).recall is None


def test_a_receipt_that_is_back_without_its_update_is_paid_on_stopping(old, backup):
    task, participants = joined_task(old, train={"steps": 3})
    restore = backup()
    receipts = send_updates(old, task, participants)
    new = restore()
    for receipt in receipts:
        recall.answer(new, task.id, receipt.submission.author, receipt, b"")
    advance(new, task.id)
    stop(new, task)

    assert earnings(new, task, participants) == [100 * TOKEN // 3] * 3
    assert new.ledger.task(task.id).escrow == 0
    expect_no_dispute(new, receipts)


def test_a_round_that_the_old_platform_settles_late_is_not_opened_again(old, backup):
    task, participants = joined_task(old)
    restore = backup()
    receipts = send_updates(old, task, participants)
    new = restore()
    advance(old, task.id)
    for receipt in receipts:
        hand_back(old, new, receipt)
    advance(new, task.id)
    assert "`fedsense reindex` mends" in new.task(task.id).note

    rebuild(new)
    assert (new.task(task.id).settled, new.task(task.id).recall) == (1, ReceiptRecall.ASKING)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_round_that_cannot_be_put_together_is_paid_on_stopping(
    old, backup, monkeypatch, is_killed
):
    task, participants = joined_task(old, rounds=3)
    restore = backup()
    receipts = send_updates(old, task, participants)
    new = restore()
    monkeypatch.setattr(held, "is_masked", lambda *_: True)
    for receipt in receipts:
        hand_back(old, new, receipt)
    advance(new, task.id)
    assert "cannot be judged" in new.task(task.id).note

    if is_killed:
        actions.stop(new, task.id)
        # The round has its row by then, but not yet its receipts.
        with killed_before_commit(new, 2):
            advance(new, task.id)
    stop(new, task)
    assert new.latest_report(new.task(task.id)).failure
    assert earnings(new, task, participants) == [100 * TOKEN // 3] * 3
    assert new.ledger.task(task.id).escrow == 0
    expect_no_dispute(new, receipts)


def test_auditors_are_listed_without_logs_but_once_after_a_restore(old, backup, monkeypatch):
    task, _ = joined_task(old)
    first, second = (KeyFile.for_new_auditor().auditor for _ in range(2))
    auditors.grant(old, task.id, str(first))
    restore = backup()
    auditors.grant(old, task.id, str(second))
    new = restore()
    assert auditors.auditors_of(new, task.id) == [first, second]

    monkeypatch.delattr(auditors, "named_auditors")
    assert auditors.auditors_of(old, task.id) == auditors.auditors_of(new, task.id)


def test_a_publication_that_the_backup_caught_halfway_is_recalled(old, backup):
    operator = create_operator(old.db, "city")
    with killed_before_commit(old, 3):
        publication.publish(old, operator, draft(open=True))
    restore = backup()
    publication.adopt_interrupted(old)
    assert restore().task(1).recall == ReceiptRecall.ASKING


def test_no_round_opens_that_the_chain_has_settled(old):
    task, participants = joined_task(old)
    close_task(old.relayer(), task.id, [])
    with pytest.raises(TooLateError):
        send_updates(old, task, participants)
    assert "fedsense reindex" in old.task(task.id).note

    prepare(old.settings)
    assert old.task(task.id).status == TaskStatus.STOPPED


def test_ending_a_pause_waives_no_recall(old, backup):
    task, _ = joined_task(old)
    actions.pause(old, task.id)
    assert actions.resume(backup()(), task.id).recall == ReceiptRecall.ASKING


def test_a_receipt_for_another_model_is_not_taken_back(old, backup):
    task, participants = joined_task(old)
    new = backup()()
    submission, sealed = participants[0].prepare(model_of(old, task), 1, base_root="0" * 64)
    receipt = sign_receipt(old.coordinator, old.domain, submission, 0)
    recall.answer(new, task.id, participants[0].address, receipt, sealed)
    assert new.unsettled_receipts(new.task(task.id)) == []


def test_a_backup_holds_the_keys_of_operators_and_tasks_that_came_after_it(old, backup):
    restore = backup()
    task, participants = joined_task(old, create_operator(old.db, "later"))
    receipts = complete_round(old, task, participants)
    new = restore()
    assert "does not know it" in problems(new.settings)["index"][0].message
    assert "add that operator again" in rebuild(new).problems[0]

    create_operator(new.db, "later")
    assert rebuild(new).problems == []
    assert new.task_key(new.task(task.id)) == old.task_key(task)
    for participant in participants:
        join(new, task, participant)
        recall.answer(new, task.id, participant.address, None, b"")
    advance(new, task.id)
    receipts += complete_round(new, task, participants)
    assert new.task(task.id).status == TaskStatus.FINISHED
    assert full_audit(new, task, receipts).ok


def test_a_home_that_has_lost_its_database_finds_its_tasks_on_the_chain(old, new_database):
    task, participants = joined_task(old, rounds=5, defence={})
    complete_round(old, task, participants)
    home = old.settings.home
    settings = Settings.remember(home, database_url=new_database() or f"sqlite:///{home}/new.db")
    prepare(settings)
    new = Backend(settings)
    assert (new.ledger.address, new.task(task.id).settled) == (old.ledger.address, 1)

    actions.resume(new, task.id)
    stop(new, task)
    assert new.ledger.balance(task.operator_address) >= 400 * TOKEN
    assert new.operator_key(task.operator_address) == old.operator_key(task.operator_address)
    assert full_audit(new, task).ok
