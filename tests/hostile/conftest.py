import pytest

from tests.platform.visitors import Account


@pytest.fixture(scope="session")
def account(platform):
    return Account(platform)
