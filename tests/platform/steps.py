"""A task on a backend with no web server or worker, whose steps a test takes itself."""

import secrets
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from fedsense.api import JoinRequest
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer, sign_join
from fedsense_auditor import audit
from fedsense_ops.backup.backups import restore
from fedsense_ops.doctor import examine
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import create_operator, new_token, token_hash
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds import actions, inbox
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import members, publication
from tests.platform.participants import ScriptedParticipant, draft


class KilledError(BaseException):
    pass


def new_operator(backend):
    return create_operator(backend.db, secrets.token_hex(8))


def joined_task(backend, operator=None, count=3, **changes):
    task = publication.publish(
        backend, operator or new_operator(backend), draft(open=True, **changes)
    )
    participants = [
        ScriptedParticipant(number, task.id, backend.spec(task.id), backend.domain)
        for number in range(count)
    ]
    for participant in participants:
        join(backend, task, participant)
    return task, participants


def newcomer():
    """A new key, with as much of a participant as `join` needs."""
    signer = Signer.generate()
    return SimpleNamespace(signer=signer, address=signer.address)


def join(backend, task, participant, **more):
    session = token_hash(new_token())
    signature = sign_join(participant.signer, backend.domain, task=task.id, session_hash=session)
    members.join(backend, task.id, JoinRequest(session_hash=session, signature=signature, **more))


def send_updates(backend, task, participants):
    """Opens the next round, unless it is open, and returns the receipts of these participants."""
    for participant in participants:
        backend.signals.mark_online(task.id, participant.address)
    take_step(backend, task.id)
    base, number = model_of(backend, task), backend.task(task.id).settled + 1
    return [
        inbox.receive(backend, *participant.prepare(base, number)) for participant in participants
    ]


def model_of(backend, task):
    content = backend.objects.get(backend.task(task.id).model)
    return Model.from_bytes(content, backend.spec(task.id).sizes)


def phase_of(backend, task, number):
    with backend.db.reading() as session:
        found = session.get(Round, (task.id, number))
    return found.phase if found else Phase.WAITING


def complete_round(backend, task, participants):
    receipts = send_updates(backend, task, participants)
    advance(backend, task.id)
    return receipts


def stop(backend, task):
    """Without the pause that follows a round's first failure."""
    actions.stop(backend, task.id)
    for _ in range(2):
        with backend.db.writing() as session:
            session.get_one(Task, task.id).due_at = 0.0
        advance(backend, task.id)


def pass_window(backend, task):
    backend.ledger.rpc.call("evm_increaseTime", backend.ledger.task(task.id).window + 1)
    backend.ledger.rpc.call("evm_mine")


def earnings(backend, task, participants):
    accounts = backend.ledger.accounts(
        task.operator_address, [participant.address for participant in participants]
    )
    return [account.earned for account in accounts.values()]


def restored(path, home, redis_url, database_url):
    restore(path, home)
    settings = Settings.remember(home, redis_url=redis_url, database_url=database_url)
    prepare(settings)
    return Backend(settings)


def problems(settings):
    return {each.check: each.problems for each in examine(settings) if each.problems}


def full_audit(backend, task, receipts=()):
    key = backend.task_key(task)
    return audit(backend.ledger, backend.ipfs, task.id, key=key, receipts=receipts)


@contextmanager
def killed_before_commit(backend, number):
    """The worker dies as its `number`th transaction is about to commit."""
    writing, seen = backend.db.writing, []

    @contextmanager
    def dying():
        with writing() as session:
            yield session
            # An error on a side thread would end only that thread.
            if threading.current_thread() is threading.main_thread():
                seen.append(session)
                if len(seen) == number:
                    raise KilledError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.db, "writing", dying)
        # The journal's commits go uncounted, so that a number names a step of the task.
        patch.setattr(backend.journal, "_db", Database(backend.settings.database_url))
        with pytest.raises(KilledError):
            yield
