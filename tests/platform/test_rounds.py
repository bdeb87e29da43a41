"""Rounds over HTTP, on the real chain, IPFS, Redis and workers."""

import secrets

import pytest

from fedsense.api import RoundStatusQuery, TaskStatus
from fedsense.errors import BadInputError, ForbiddenError, NotFoundError, TooLateError
from fedsense.rules.verdicts import Reason
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import Signer
from fedsense_chain.events import Refunded
from fedsense_client import Link, Platform
from fedsense_ops.operators import acting_as
from fedsense_participant.offer import ledger_of
from fedsense_participant.rewards.earnings import claim
from tests.platform.participants import JoinedParticipant, draft, task_with_participants


@pytest.fixture
def operator(platform):
    with acting_as(platform.settings, secrets.token_hex(4)) as client:
        yield client


def reasons(operator, task, participants):
    return [
        operator.assignments(task, participant.address)[-1].reason for participant in participants
    ]


def test_balances_earnings_and_refund_add_up_to_the_escrow(operator):
    task, participants = task_with_participants(
        operator, 3, rounds=3, reward_per_round=7, defence={}
    )
    for number in (1, 2):
        for participant in participants:
            participant.send_update(number)
    participants[0].base_of(3)
    operator.stop(task)
    info = operator.watch(task, 2)
    payout = Signer.generate().address
    claimed = claim(operator, participants[0].signer, [info.operator], payout)

    ledger = ledger_of(operator)
    unclaimed = sum(
        ledger.earnings(participant.address, [info.operator]).unclaimed
        for participant in participants
    )
    [refund] = ledger.events(Refunded, task=task)
    assert (info.status, info.completed) == (TaskStatus.STOPPED, 2)
    assert ledger.balance(payout) == claimed > 0
    assert claimed == sum(
        assignment.pay for assignment in operator.assignments(task, participants[0].address)
    )
    assert ledger.balance(info.operator) == refund.escrow
    assert claimed + unclaimed + refund.escrow == 3 * 7 * TOKEN


def test_bad_uploads_are_refused_by_name_and_cost_nothing(operator):
    task, (participant, other, third) = task_with_participants(operator, 3, rounds=1)
    base = participant.base_of(1)
    submission, sealed = participant.prepare(base, 1)
    refusals = {
        "signature is not its author's": (submission.model_copy(update={"rows": 9}), sealed),
        f"updates are {len(sealed):,} bytes": (submission, sealed + b"!"),
        "CIDs differ": (submission, bytes(len(sealed))),
        "another task or author": other.prepare(base, 1),
        "not to the model of round 1": participant.prepare(base, 1, base_root="0" * 64),
        "round 2 is not open": participant.prepare(base, 2),
    }
    for message, upload in refusals.items():
        with pytest.raises(BadInputError, match=message):
            participant.session.submit(*upload)

    receipt = participant.session.submit(submission, sealed)
    assert participant.session.submit(*participant.prepare(base, 1)) == receipt
    assert [receipt.number, other.send_update(1).number, third.send_update(1).number] == [0, 1, 2]
    assert operator.watch(task, 0).status == TaskStatus.FINISHED
    assert reasons(operator, task, [participant]) == [Reason.ACCEPTED]


def test_copied_and_misdescribed_updates_do_not_spoil_the_round(operator):
    task, participants = task_with_participants(operator, 5, rounds=1)
    submission, sealed = participants[0].prepare(participants[0].base_of(1), 1)
    participants[0].session.submit(submission, sealed)
    participants[1].send_update(1, sealed=sealed)
    participants[2].send_update(1, update_root="1" * 64)
    participants[3].send_update(1)
    participants[4].send_update(1, rows=0)

    assert operator.watch(task, 0).completed == 1
    assert reasons(operator, task, participants) == [
        Reason.ACCEPTED,
        Reason.UNREADABLE,
        Reason.WRONG_ROOT,
        Reason.ACCEPTED,
        Reason.NO_ROWS,
    ]


def test_a_round_closes_at_its_deadline_and_the_late_are_not_blamed(operator):
    task, (*prompt, late) = task_with_participants(operator, 5, deadline="3s")
    upload = late.prepare(late.base_of(1), 1)
    for participant in prompt:
        participant.send_update(1)
    info = operator.watch(task, 0)

    with pytest.raises(TooLateError):
        late.session.submit(*upload)
    account = ledger_of(operator).accounts(info.operator, [late.address])[late.address]
    assert (info.completed, account.evidence.bad) == (1, 0)
    assert reasons(operator, task, [late, prompt[0]]) == [None, Reason.ACCEPTED]
    operator.stop(task)


def test_when_all_stop_the_task_stalls_and_its_escrow_comes_back(operator):
    task, participants = task_with_participants(operator, 3, deadline="1s")
    participants[0].base_of(1)
    info = operator.watch(task, 0)
    assert (info.status, info.completed) == (TaskStatus.STALLED, 0)
    assert operator.rounds(task)[0].void

    operator.stop(task)
    assert operator.watch(task, 1).status == TaskStatus.STOPPED
    assert ledger_of(operator).balance(info.operator) == 2 * 100 * TOKEN


def test_a_late_joiner_counts_from_the_next_round(operator):
    task, participants = task_with_participants(operator, 3)
    base = participants[0].base_of(1)
    newcomer = JoinedParticipant(3, operator.invite(task).url)
    with pytest.raises(ForbiddenError, match="did not select"):
        newcomer.session.submit(*newcomer.prepare(base, 1))
    for participant in participants:
        participant.send_update(1)
    for participant in [*participants, newcomer]:
        participant.send_update(2)

    assert operator.watch(task, 1).status == TaskStatus.FINISHED
    assert reasons(operator, task, [newcomer]) == [Reason.ACCEPTED]


def test_no_round_waits_for_someone_who_left(operator):
    task, (*staying, leaving) = task_with_participants(operator, 4, rounds=1)
    for participant in staying:
        participant.send_update(1)
    leaving.session.leave()
    assert operator.watch(task, 0).completed == 1


def test_pausing_holds_the_next_round_and_a_top_up_adds_one(operator):
    task, participants = task_with_participants(operator, 3, rounds=1)
    participants[0].base_of(1)
    operator.top_up(task, 1)
    operator.pause(task)
    for participant in participants:
        participant.send_update(1)
    assert operator.watch(task, 0).status == TaskStatus.PAUSED
    assert (
        participants[0].session.round_status(RoundStatusQuery(opened=1, settled=1, wait=1)).opened
        == 1
    )

    operator.resume(task)
    for participant in participants:
        participant.send_update(2)
    assert operator.watch(task, 1).status == TaskStatus.FINISHED


def test_a_task_waits_for_its_start(operator):
    task, participants = task_with_participants(operator, 3, start_at="2999-01-01T00:00:00Z")
    status = participants[0].session.round_status(RoundStatusQuery(wait=1))
    assert (status.status, status.opened) == (TaskStatus.WAITING, 0)
    operator.stop(task)


def test_joining_takes_a_valid_invitation_unless_the_task_is_open(operator):
    closed, opened = (operator.publish(draft(open=each)).id for each in (False, True))
    invitation = operator.invite(closed)
    operator.revoke(closed, invitation.id)
    of_another_task = operator.invite(opened).url

    for token in (None, *(Link.parse(url).invitation for url in (invitation.url, of_another_task))):
        with pytest.raises(ForbiddenError, match=r"by invitation|was revoked"):
            operator.join(closed, Signer.generate(), token)
    assert (
        operator.join(opened, Signer.generate()).round_status(RoundStatusQuery(wait=0)).opened == 0
    )


def test_only_its_own_operator_steers_a_task(operator, platform):
    task = operator.publish(draft()).id
    with acting_as(platform.settings, "rival") as rival:
        for client in (rival, Platform(platform.url)):
            for action in (client.stop, client.pause, client.invite):
                with pytest.raises(ForbiddenError):
                    action(task)
    with pytest.raises(NotFoundError):
        operator.stop(10**6)


def test_a_forked_worker_handles_a_million_parameters(operator):
    task, participants = task_with_participants(
        operator, 3, rounds=1, model={"hidden": [1000, 1000]}, defence={}
    )
    for participant in participants:
        participant.send_update(1)
    assert sum(participants[0].spec.sizes.values()) > 1_000_000
    assert operator.watch(task, 0).completed == 1
