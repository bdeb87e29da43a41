"""A platform that is upgraded in the middle of a round goes on, whatever the round's phase.

Each test takes a round to its phase, and rewrites the database as the earlier version would have
left it. `tests/released` has a database that the release itself wrote, with an open round.
"""

import pytest
from sqlalchemy import text

from fedsense.api import InvitationBatch, TaskStatus
from fedsense.rules.payout.equal import Equal
from fedsense.rules.verdicts import Reason
from fedsense.wire.amounts import TOKEN
from fedsense_client import Link
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Invitation, Phase, Task
from fedsense_platform.recovery import recall
from fedsense_platform.rounds import actions
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.rounds.phases import held
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import invitations
from tests.platform.masked_round import MaskedRound
from tests.platform.steps import (
    earnings,
    full_audit,
    join,
    joined_task,
    newcomer,
    phase_of,
    send_updates,
)

# The newest migration of each earlier version. Only the second knew the phases HELD and FAILED.
RELEASED, WITH_RECOVERY = "0001", "0002"
ADDED_FOR_RECOVERY = {
    "deployment": ("was_rolled_back", "key_seed"),
    "tasks": ("is_topping_up", "was_restored", "failure", "auditors", "recall"),
    "members": ("is_unresponsive", "is_from_backup", "recall_answered_at", "recalled_receipt"),
}
ADDED_FOR_MEMBERSHIP = {
    "invitations": ("label", "uses", "used", "expires_at"),
    "members": ("removed_at",),
}
each_version = pytest.mark.parametrize("version", [RELEASED, WITH_RECOVERY])


def store_as(version, backend):
    statements = ["UPDATE rounds SET phase = 'closed' WHERE phase = 'unmasking'"]
    statements += ["DROP TABLE removals", f"UPDATE alembic_version SET version_num = '{version}'"]
    added = list(ADDED_FOR_MEMBERSHIP.items())
    if version == RELEASED:
        statements.append("DROP TABLE transactions")
        added += ADDED_FOR_RECOVERY.items()
    for table, columns in added:
        statements += [f"ALTER TABLE {table} DROP COLUMN {name}" for name in columns]
    with backend.db.writing() as session:
        for statement in statements:
            session.execute(text(statement))


def upgrade_from(version, backend):
    store_as(version, backend)
    prepare(backend.settings)


def expect_finished(backend, task, participants, receipts=()):
    advance(backend, task.id)
    verdicts = backend.latest_report(backend.task(task.id)).outcome.decision.verdicts

    assert backend.task(task.id).status == TaskStatus.FINISHED
    assert {each.reason for each in verdicts} == {Reason.ACCEPTED}
    assert all(earnings(backend, task, participants))
    assert full_audit(backend, task, receipts).findings == ()


@each_version
@pytest.mark.parametrize(
    ("phase", "sent"), [(Phase.WAITING, 0), (Phase.OPEN, 1), (Phase.CLOSED, 3), (Phase.REPORTED, 3)]
)
def test_a_plain_round(backend, version, phase, sent):
    (task, participants), receipts = joined_task(backend, rounds=1), []
    for each in participants:
        backend.signals.mark_online(task.id, each.address)
    if phase != Phase.WAITING:
        receipts = send_updates(backend, task, participants[:sent])
    if phase == Phase.REPORTED:
        take_step(backend, task.id)

    upgrade_from(version, backend)

    assert phase_of(backend, task, 1) == phase
    receipts += send_updates(backend, task, participants[sent:])
    expect_finished(backend, task, participants, receipts)


@each_version
@pytest.mark.parametrize(
    ("phase", "answers"),
    [(Phase.UNMASKING, None), (Phase.UNMASKING, 1), (Phase.CLOSED, 5)],
    ids=["not-asked", "asked", "answered"],
)
def test_a_masked_round(backend, url, version, phase, answers):
    masked = MaskedRound(backend, url, 5)
    masked.upload(addresses := list(masked.participants))
    if answers:
        advance(backend, masked.task.id)
        masked.answer(addresses[:answers])

    upgrade_from(version, backend)

    assert phase_of(backend, masked.task, 1) == phase
    advance(backend, masked.task.id)
    masked.answer(addresses[answers or 0 :])
    expect_finished(backend, masked.task, masked.participants.values())


def test_a_masked_round_that_the_release_closed_after_a_newer_command_had_run(backend, url):
    masked = MaskedRound(backend, url, 5)
    store_as(RELEASED, backend)
    Backend(backend.settings)  # It migrates, as `fedsense backup` would before `fedsense down`.
    masked.upload(masked.participants)

    upgrade_from(WITH_RECOVERY, backend)

    advance(backend, masked.task.id)
    masked.answer(masked.participants)
    expect_finished(backend, masked.task, masked.participants.values())


@pytest.mark.parametrize(
    ("version", "phase"),
    [(RELEASED, Phase.CLOSED), (WITH_RECOVERY, Phase.CLOSED), (WITH_RECOVERY, Phase.FAILED)],
)
def test_a_round_on_which_the_rules_have_failed(backend, monkeypatch, version, phase):
    monkeypatch.setattr(Equal, "pay", lambda *_: 1 // 0)
    task, participants = joined_task(backend, payout={"name": "equal"})
    receipts = send_updates(backend, task, participants)
    advance(backend, task.id)
    actions.stop(backend, task.id)
    if phase == Phase.FAILED:
        take_step(backend, task.id)

    upgrade_from(version, backend)

    assert phase_of(backend, task, 1) == phase
    advance(backend, task.id)
    assert backend.task(task.id).status == TaskStatus.STOPPED
    assert earnings(backend, task, participants) == [100 * TOKEN // 3] * 3
    assert full_audit(backend, task, receipts).findings == ()


def test_a_link_of_the_release_still_admits_any_number_of_keys_for_good(backend):
    task, _ = joined_task(backend, count=0)
    [made] = invitations.invite(backend, task.id, InvitationBatch())
    token = Link.parse(made.url).invitation
    join(backend, task, newcomer(), invitation=token)

    upgrade_from(RELEASED, backend)

    for _ in range(2):
        join(backend, task, newcomer(), invitation=token)
    with backend.db.reading() as session:
        kept = session.get_one(Invitation, made.id)
    assert (kept.used, kept.uses, kept.expires_at, kept.state) == (3, None, None, "valid")


def test_a_round_that_waits_for_its_receipts(backend, monkeypatch):
    monkeypatch.setattr(held, "_GRACE_SECONDS", 0)
    task, participants = joined_task(backend, rounds=1)
    for each in participants:
        backend.signals.mark_online(task.id, each.address)
    receipts = send_updates(backend, task, participants[:1])
    with backend.db.writing() as session:
        recall.begin(session, Task.id == task.id)

    upgrade_from(WITH_RECOVERY, backend)

    advance(backend, task.id)
    assert phase_of(backend, task, 1) == Phase.HELD
    for each, receipt in zip(participants, [*receipts, None, None], strict=True):
        recall.answer(backend, task.id, each.address, receipt, b"")
    receipts += send_updates(backend, task, participants[1:])
    expect_finished(backend, task, participants, receipts)
