"""Nothing makes a task wait for what will not come."""

import time
from datetime import timedelta

import pytest
import time_machine
from sqlalchemy import update

from fedsense.errors import BadInputError, TooLateError
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds import actions, inbox
from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.rounds.lifecycle import advance
from fedsense_worker.reconciler import reschedule
from tests.platform.steps import (
    KilledError,
    complete_round,
    joined_task,
    killed_before_commit,
    model_of,
    send_updates,
)


def round_of(backend, task, number):
    with backend.db.reading() as session:
        return session.get(Round, (task.id, number))


def come_online(backend, task, participants):
    for participant in participants:
        backend.signals.mark_online(task.id, participant.address)


def test_rounds_stop_waiting_for_a_key_that_never_sends_until_it_does(backend):
    task, participants = joined_task(backend, rounds=5, min_updates=2)
    *working, idle = participants
    come_online(backend, task, participants)
    send_updates(backend, task, working)
    with backend.db.writing() as session:
        session.execute(update(Round).filter_by(task_id=task.id).values(deadline_at=0.0))
    advance(backend, task.id)
    assert backend.task(task.id).settled == 1

    # Round 2 opened without it, as it was marked offline.
    for number in (2, 3):
        come_online(backend, task, participants)
        late = idle.prepare(model_of(backend, task), number)
        complete_round(backend, task, working)
        assert backend.task(task.id).settled == number
    assert round_of(backend, task, 3).selected == 3

    with pytest.raises(TooLateError):
        inbox.receive(backend, *late)
    complete_round(backend, task, working)
    complete_round(backend, task, working)
    assert round_of(backend, task, 5).phase == Phase.OPEN


def test_a_round_keeps_its_time_when_the_clock_jumps_ahead_and_back(backend):
    task, participants = joined_task(backend, deadline=60)
    heartbeat = Heartbeat(backend)
    with time_machine.travel(time.time() + 3600):
        come_online(backend, task, participants)
        advance(backend, task.id)
    heartbeat.beat()
    advance(backend, task.id)

    assert round_of(backend, task, 1).deadline_at - time.time() == pytest.approx(60, abs=20)
    assert backend.task(task.id).due_at == round_of(backend, task, 1).deadline_at
    with time_machine.travel(time.time() + timedelta(days=15).total_seconds()):
        heartbeat.beat()
        advance(backend, task.id)
        assert round_of(backend, task, 1).phase == Phase.OPEN


def test_the_next_round_does_not_wait_for_a_clock_that_went_back(backend):
    task, participants = joined_task(backend)
    with time_machine.travel(time.time() + 3600):
        send_updates(backend, task, participants)
        actions.pause(backend, task.id)
        advance(backend, task.id)
        actions.resume(backend, task.id)
        with backend.db.writing() as session:
            session.execute(update(Task).filter_by(id=task.id).values(due_at=time.time()))
    reschedule(backend)
    assert backend.task(task.id).due_at < time.time()

    advance(backend, task.id)
    assert round_of(backend, task, 2).phase == Phase.OPEN


def test_a_round_that_opened_in_the_future_holds_up_no_other(backend):
    task, participants = joined_task(backend)
    with time_machine.travel(time.time() + 3600):
        send_updates(backend, task, participants)
    advance(backend, task.id)
    assert round_of(backend, task, 2).phase == Phase.OPEN


def test_a_top_up_that_was_mined_as_the_server_died_counts(backend, monkeypatch):
    task, _ = joined_task(backend, rounds=3)
    with monkeypatch.context() as patch:

        def die(*_):
            raise KilledError

        patch.setattr(actions, "_set_rounds", die)
        with pytest.raises(KilledError):
            actions.top_up(backend, task.id, 5)
    advance(backend, task.id)
    assert backend.task(task.id).rounds == 8


def test_a_top_up_that_is_mined_late_keeps_the_task_from_ending(backend):
    task, participants = joined_task(backend, rounds=1)
    with killed_before_commit(backend, 1):
        actions.top_up(backend, task.id, 1)
    operator = backend.operator_key(task.operator_address)
    backend.relayer().mint(operator.address, backend.spec(task.id).settings.reward)
    backend.relayer().top_up(operator, task.id, 2)

    complete_round(backend, task, participants)
    assert not backend.task(task.id).status.is_over


def test_a_top_up_past_the_limit_is_refused(backend):
    task, _ = joined_task(backend, rounds=3)
    with pytest.raises(BadInputError, match="at most 100,000 rounds"):
        actions.top_up(backend, task.id, 99_998)
    assert backend.ledger.task(task.id).rounds == 3
