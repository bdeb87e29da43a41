"""A backend's web server in the test's own process, so that a test can make it lie."""

from contextlib import contextmanager

from fedsense_node.serving import serving
from fedsense_platform.rounds import publishing
from fedsense_platform.web.app import create_app
from tests.platform.by_hand import new_operator
from tests.platform.crowd import Hand, draft


@contextmanager
def served(backend):
    with serving(create_app(backend.settings), "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}"


def published(backend, count, **changes):
    """An open task, and hands that have yet to join it."""
    settings = {"open": True, "min_participants": count} | changes
    task = publishing.publish(backend, new_operator(backend), draft(**settings))
    spec = backend.spec(task.id)
    return task, [Hand(number, task.id, spec, backend.domain) for number in range(count)]
