import pytest

from fedsense_auditor import export_bundle
from fedsense_chain.ipfs import IpfsStore
from tests.auditor.coordinator import Coordinator, small_draft, submissions
from tests.chain.conftest import world

__all__ = ["world"]


@pytest.fixture(scope="session")
def store(ipfs):
    return IpfsStore(ipfs.url, ipfs.token, offline=True)


@pytest.fixture(scope="session")
def draft():
    return small_draft()


@pytest.fixture
def coordinator(world, store, draft):
    """A task of its own, whose first round was run honestly."""
    coordinator = Coordinator(world, store, draft)
    coordinator.run_round()
    return coordinator


@pytest.fixture(scope="session")
def honest(world, store, draft):
    """A finished task with a round of each kind: plain, void, with a bad upload, and empty."""
    coordinator = Coordinator(world, store, draft)
    coordinator.run_round()
    coordinator.settle(coordinator.judge(coordinator.collect()[:1]))
    receipts = coordinator.collect()
    garbage = coordinator.submit(coordinator.people[0], sealed=b"garbage")
    coordinator.settle(coordinator.judge(coordinator.issue([garbage, *submissions(receipts[1:])])))
    coordinator.run_round()
    coordinator.stop()
    return coordinator


@pytest.fixture(scope="session")
def bundle(honest, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "task.zip"
    assert export_bundle(path, honest.ledger, honest.store, honest.task).ok
    return path
