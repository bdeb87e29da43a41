import pytest

from tests.auditor.conftest import bundle, draft, honest, store, world
from tests.platform.visitors import Account

__all__ = ["bundle", "draft", "honest", "store", "world"]


@pytest.fixture(scope="session")
def account(platform):
    return Account(platform)
