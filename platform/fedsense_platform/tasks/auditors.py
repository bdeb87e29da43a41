"""Naming a task's auditors."""

from fedsense.api import Granted
from fedsense_auditor.keys import AuditorId, named_auditors, seal_task_key
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task
from fedsense_platform.tasks.funds import mint_up_to


def grant(backend: Backend, task_id: int, auditor_id: str, *, deposit: bool = False) -> Granted:
    """Lets an auditor read every update of the task, past and future. It cannot be undone.

    `auditor_id` is as `fedsense auditor new` printed it. With `deposit`, the auditor is also given
    the tokens that one challenge takes. Safe to repeat.
    """
    auditor, task = AuditorId.from_text(auditor_id), backend.task(task_id)
    with backend.signals.lock(f"auditors:{task_id}"):
        # Noted first, so that no crash can hide an auditor from participants.
        with backend.db.writing() as session:
            row = session.get_one(Task, task_id, with_for_update=True)
            known = {AuditorId.from_text(each).address for each in row.auditors or ()}
            if row.auditors is not None and auditor.address not in known:
                row.auditors = [*row.auditors, str(auditor)]
        granted = backend.relayer().grant_auditor(
            backend.operator_key(task.operator_address),
            task_id,
            auditor=auditor.address,
            public_key=auditor.public_key,
            sealed_key=seal_task_key(backend.task_key(task), task_id, auditor),
        )
    backend.confirmed(granted)
    if deposit:
        mint_up_to(backend, auditor.address, backend.spec(task_id).settings.reward)
    return Granted(auditor=auditor.address, transaction=granted.transaction)


def auditors_of(backend: Backend, task_id: int) -> list[AuditorId]:
    """The logs are read once at most, which takes long on a node that caps their range."""
    if (ids := backend.task(task_id).auditors) is None:
        with backend.signals.lock(f"auditors:{task_id}"):
            ids = [str(each) for each in named_auditors(backend.ledger, task_id)]
            with backend.db.writing() as session:
                session.get_one(Task, task_id).auditors = ids
    named = map(AuditorId.from_text, ids)
    return [each for each in named if backend.ledger.is_auditor(task_id, each.address)]
