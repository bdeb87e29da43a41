"""Agents that keep running while their platform is restored from a backup."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import pytest

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError
from fedsense.wire.signatures import Signer
from fedsense_client import Link, Platform
from fedsense_ops.backup.backups import back_up, restore
from fedsense_ops.operators import acting_as
from fedsense_ops.services import control
from fedsense_ops.services.process import eventually
from fedsense_participant import agent as agent_module
from fedsense_participant.agent import Agent, EventKind
from fedsense_participant.offer import read_offer
from fedsense_participant.receipts import ReceiptBook
from fedsense_platform.backend import Backend
from fedsense_platform.settings import Settings
from tests.conftest import CHAIN_PROGRAM
from tests.platform.participants import ScriptedParticipant, draft
from tests.platform.steps import full_audit


class Gated:
    """A learner that trains for a round only once the test allows it."""

    def __init__(self, learner, last_round):
        self._learner, self.rows, self.last_round = learner, learner.rows, last_round

    def update(self, base, number):
        assert eventually(lambda: number <= self.last_round, 120)
        return self._learner.update(base, number)


@contextmanager
def running_agents(invitation, last_rounds, folder):
    """Yields each one's learner, book and future."""
    link = Link.parse(invitation)
    offer = read_offer(Platform(link), link.task)
    participants = [
        ScriptedParticipant(at, link.task, offer.spec, offer.domain)
        for at in range(len(last_rounds))
    ]
    learners = [Gated(it.learner, last) for it, last in zip(participants, last_rounds, strict=True)]
    books = [
        ReceiptBook(folder / participant.address, offer.domain) for participant in participants
    ]
    agents = [
        Agent(Platform(link), offer, participant.signer, learner, book)
        for participant, learner, book in zip(participants, learners, books, strict=True)
    ]
    with ThreadPoolExecutor(len(agents)) as pool:
        try:
            yield learners, books, [pool.submit(each.run, link.invitation) for each in agents]
        finally:
            for each, learner in zip(agents, learners, strict=True):
                learner.last_round = 10**6
                each.stop()


def allow(learners, last_round):
    for each in learners:
        each.last_round = last_round


@pytest.mark.parametrize("chain", ["own", "shared"])
def test_agents_that_the_backup_never_knew_carry_on(chain, chain_url, ipfs, tmp_path):
    old, new, stores = tmp_path / "old", tmp_path / "new", {}
    if chain == "shared":
        stores = {"chain_url": chain_url, "ipfs_url": ipfs.url, "ipfs_token": ipfs.token}
    elif CHAIN_PROGRAM == "anvil":
        pytest.skip("anvil cannot be backed up while it runs")
    settings = control.up(old, stores)
    try:
        with acting_as(settings, "city") as operator:
            task = operator.publish(draft(rounds=4, min_participants=3, deadline="5m")).id
            back_up(old, tmp_path / "backup.zip", settings)
            invitation = operator.invite(task, uses=3).url
        # Two of them hold a receipt for round 3, which is open when the platform is lost.
        with running_agents(invitation, [3, 3, 2], tmp_path) as (learners, books, ends):
            assert eventually(lambda: sorted(map(len, books)) == [2, 3, 3], 60)
            before = [book.all() for book in books]
            control.down(old)
            restore(tmp_path / "backup.zip", new)
            settings = control.up(new)
            allow(learners, 4)
            assert [each.result() for each in as_completed(ends, 90)] == [TaskStatus.FINISHED] * 3

        platform, backend = Platform(settings.local_url), Backend(Settings.load(new))
        receipts = [each for book in books for each in book.all()]
        assert full_audit(backend, backend.task(task), receipts).ok
        assert [each.updates for each in platform.rounds(task) if not each.void] == [3] * 4
        for receipt in before[0]:
            with pytest.raises(BadInputError, match=r"undid round|records this receipt"):
                platform.dispute(receipt)
        assert backend.ledger.task(task).bond
    finally:
        control.down(old)
        control.down(new)


def test_a_receipt_that_the_disk_refuses_is_held_until_there_is_room(
    platform, tmp_path, monkeypatch
):
    monkeypatch.setattr(agent_module, "LONGEST_RETRY_SECONDS", 0.01)
    with acting_as(platform.settings, Signer.generate().address) as operator:
        task = operator.publish(draft(open=True, rounds=1, min_updates=1, min_participants=1)).id
        offer = read_offer(operator, task)
    participant, book = (
        ScriptedParticipant(0, task, offer.spec, offer.domain),
        ReceiptBook(tmp_path, offer.domain),
    )
    has_room, add = threading.Event(), book.add

    def add_if_room(receipt):
        if not has_room.is_set():
            raise OSError(errno.ENOSPC, "No space left on device")
        add(receipt)

    def hear(event):
        if event.kind == EventKind.UNSAVED and "No space left" in event.detail:
            has_room.set()

    monkeypatch.setattr(book, "add", add_if_room)
    agent = Agent(
        Platform(platform.url), offer, participant.signer, participant.learner, book, hear
    )
    assert agent.run() == TaskStatus.FINISHED
    assert (has_room.is_set(), len(book)) == (True, 1)
