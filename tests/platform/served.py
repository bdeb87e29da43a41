"""A backend's web server in the test's own process, so that a test can make it lie."""

from contextlib import contextmanager
from unittest.mock import patch

from fedsense_participant.http_server import serve
from fedsense_participant.offer import Offer
from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.tasks import publication
from fedsense_platform.web.app import create_app
from tests.platform.participants import ScriptedParticipant, draft
from tests.platform.steps import new_operator


@contextmanager
def served(backend):
    # Its thread would outlive the stores. A test says itself when time has run out.
    with patch.object(Heartbeat, "beat_for_ever"):
        app = create_app(backend.settings)
    with serve(app, "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}"


def published(backend, count, **changes):
    """An open task, and participants who have yet to join it."""
    settings = {"open": True, "min_participants": count} | changes
    task = publication.publish(backend, new_operator(backend), draft(**settings))
    spec = backend.spec(task.id)
    return task, [
        ScriptedParticipant(number, task.id, spec, backend.domain) for number in range(count)
    ]


def offer_of(backend, task):
    names = (task.operator_address, backend.coordinator.address)
    return Offer(task.id, backend.domain, *names, backend.spec(task.id), backend.methods(task.id))
