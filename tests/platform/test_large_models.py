"""What is too large is refused by name, and nothing large goes through the queue."""

import base64
import json
import secrets

import pytest
import requests

from fedsense import api
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense_ops.operators import acting_as
from fedsense_platform.tasks import publication
from tests.platform.participants import draft, task_with_participants
from tests.platform.steps import joined_task, new_operator, send_updates


def test_a_model_past_the_limit_is_refused_at_publication_with_both_sizes(backend, monkeypatch):
    large, before = draft(model={"hidden": [500]}), backend.ledger.task_count()
    size = sum(large.definition.sizes.values())
    monkeypatch.setattr(LIMITS, "parameters", 1000)

    with pytest.raises(BadInputError, match=f"{size:,} against 1,000 allowed"):
        publication.publish(backend, new_operator(backend), large)
    assert backend.ledger.task_count() == before


def test_an_oversized_upload_is_answered_before_it_is_sent(platform):
    with acting_as(platform.settings, secrets.token_hex(4)) as operator:
        task, (participant, *_) = task_with_participants(operator, 3)
        submission, _ = participant.prepare(participant.base_of(1), 1)
        request = requests.Request(
            "POST",
            f"{platform.url}{api.PREFIX}/tasks/{task}/updates",
            participant.session._headers | {api.SUBMISSION_HEADER: submission.to_bytes().decode()},
        ).prepare()
        request.headers["Content-Length"] = str(10**10)
        answer = participant.platform.http.session.send(request, timeout=10)
        operator.stop(task)

    assert answer.status_code == 400
    assert "not 10,000,000,000" in answer.json()["error"]


def test_a_queue_message_carries_only_the_tasks_number(backend):
    task, participants = joined_task(backend)
    backend.signals.unqueue_advance(task.id)
    backend.signals.redis.delete("celery")
    send_updates(backend, task, participants)

    [message] = backend.signals.redis.lrange("celery", 0, -1)
    arguments, named, _ = json.loads(base64.b64decode(json.loads(message)["body"]))
    assert (arguments, named) == ([task.id], {})
