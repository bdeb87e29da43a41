import socket

import pytest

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
