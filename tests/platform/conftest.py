import pytest

from tests.platform.served import served


@pytest.fixture(scope="module")
def backend(new_backend):
    return new_backend()


@pytest.fixture(scope="module")
def url(backend):
    with served(backend) as address:
        yield address
