"""A worker's steps, taken one by one on the real stores, so that a test can cut them short."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import update

from fedsense.api import TaskStatus
from fedsense.wire.amounts import TOKEN
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import new_token
from fedsense_platform.db.tables import Phase, StoredObject, Table
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.tasks import publication
from tests.platform.participants import draft
from tests.platform.steps import (
    joined_task,
    killed_before_commit,
    new_operator,
    phase_of,
    send_updates,
)


def closed_round(backend):
    """A task of one round that has all of its updates."""
    task, participants = joined_task(backend, rounds=1, defence={})
    send_updates(backend, task, participants)
    return task, participants


def ending(backend, task, participants):
    task = backend.task(task.id)
    accounts = backend.ledger.accounts(
        task.operator_address, [participant.address for participant in participants]
    )
    earned = [account.earned for account in accounts.values()]
    assert sum(earned) + backend.ledger.balance(task.operator_address) == 100 * TOKEN
    return task.status, task.model, earned, len(backend.ledger.rounds(task.id))


@pytest.fixture(scope="module")
def undisturbed(backend):
    task, participants = closed_round(backend)
    advance(backend, task.id)
    return ending(backend, task, participants)


@pytest.mark.parametrize("commit", [1, 2, 3], ids=["reported", "settled", "refunded"])
def test_a_worker_killed_after_any_step_leaves_the_same_model_and_pay(backend, undisturbed, commit):
    task, participants = closed_round(backend)
    with killed_before_commit(backend, commit):
        advance(backend, task.id)
    advance(backend, task.id)

    assert undisturbed[0] == TaskStatus.FINISHED
    assert ending(backend, task, participants) == undisturbed


def test_a_round_that_reindexing_finishes_loses_its_copies_too(backend):
    task, _ = closed_round(backend)
    with killed_before_commit(backend, 2):
        advance(backend, task.id)
    assert phase_of(backend, task, 1) == Phase.REPORTED
    rebuild(backend)

    assert phase_of(backend, task, 1) == Phase.SETTLED
    with backend.db.reading() as session:
        assert session.get_one(StoredObject, backend.task(task.id).head).pinned_at


def test_two_deliveries_at_once_settle_once_even_without_the_lock(backend, undisturbed):
    task, participants = closed_round(backend)

    def work(_):
        own = Backend(backend.settings)
        while take_step(own, task.id):
            pass

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    assert ending(backend, task, participants) == undisturbed


def test_a_task_that_reached_the_chain_before_a_crash_is_adopted(backend):
    operator = new_operator(backend)
    with killed_before_commit(backend, 3):
        publication.publish(backend, operator, draft(name="Orphan"))
    publication.adopt_interrupted(backend)
    assert backend.task(backend.ledger.task_count()).name == "Orphan"


def test_a_copy_is_dropped_only_once_ipfs_has_the_object(backend):
    content = new_token().encode()
    long_ago = update(StoredObject).values(pinned_at=1.0)
    with backend.db.writing() as session:
        cid = backend.objects.keep(session, content)
    # At first IPFS has lost it, so it is added again.
    for copy_left in (content, None):
        with backend.db.writing() as session:
            session.execute(long_ago.filter_by(cid=cid))
        backend.objects.drop_old_copies()
        assert backend.objects._copy(cid) == copy_left
    assert backend.objects.read(cid) == content


def test_migrations_give_the_tables_that_the_code_expects(backend):
    with backend.db.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, Table.metadata) == []
