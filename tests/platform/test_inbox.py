"""Uploads that share a transaction are answered as if each had come alone."""

from time import time

from fedsense.errors import ForbiddenError, TooLateError
from fedsense.wire.messages import Receipt
from fedsense_platform.rounds import inbox
from fedsense_platform.rounds.lifecycle import advance
from tests.platform.participants import ScriptedParticipant
from tests.platform.steps import full_audit, joined_task, model_of, send_updates


def test_a_batch_with_a_repeat_a_stranger_and_a_wrong_base(backend):
    task, participants = joined_task(backend)
    for participant in participants:
        backend.signals.mark_online(task.id, participant.address)
    send_updates(backend, task, [])
    base, stranger = (
        model_of(backend, task),
        ScriptedParticipant(9, task.id, participants[0].spec, backend.domain),
    )
    given = [
        participants[0].prepare(base, 1),
        participants[0].prepare(base, 1),
        stranger.prepare(base, 1),
        participants[1].prepare(base, 1, base_root="0" * 64),
        participants[1].prepare(base, 1),
        participants[2].prepare(base, 1),
        stranger.prepare(base, 1),
    ]

    answers = inbox._store(backend, task.id, 1, [inbox._Upload(*it, time(), 0) for it in given])

    kinds = [Receipt, Receipt, ForbiddenError, TooLateError, Receipt, Receipt, TooLateError]
    assert [type(answer) for answer in answers] == kinds
    receipts = [answer for answer in answers if isinstance(answer, Receipt)]
    assert [receipt.number for receipt in receipts] == [0, 0, 1, 2]
    assert receipts[1].submission == given[0][0] != given[1][0]
    advance(backend, task.id)
    assert backend.task(task.id).settled == 1
    assert full_audit(backend, task, receipts[1:]).ok
