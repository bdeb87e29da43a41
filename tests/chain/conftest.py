import socket
import threading
from contextlib import ExitStack

import pytest
from werkzeug.serving import make_server

from tests.chain.world import Task, World


@pytest.fixture(scope="session")
def world(chain_url, fund):
    return World(chain_url, fund)


@pytest.fixture
def task(world):
    return Task(world)


@pytest.fixture
def closed_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def serve():
    """`serve(app)` runs a WSGI app on loopback until the test ends, and gives its URL."""
    with ExitStack() as servers:

        def start(app):
            server = make_server("127.0.0.1", 0, app, threaded=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            servers.callback(server.shutdown)
            return f"http://127.0.0.1:{server.port}"

        yield start
