"""Naming a task's auditors."""

from fedsense.api import Granted
from fedsense_auditor.keys import AuditorId, named_auditors, seal_task_key
from fedsense_platform.backend import Backend
from fedsense_platform.rounds.funding import mint_up_to


def grant(backend: Backend, task_id: int, auditor_id: str, *, deposit: bool = False) -> Granted:
    """Lets an auditor read every update of the task, past and future. It cannot be undone.

    `auditor_id` is as `fedsense auditor new` printed it. With `deposit`, the auditor is also given
    the tokens that one challenge takes. Safe to repeat.
    """
    auditor, task = AuditorId.from_text(auditor_id), backend.task(task_id)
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
    return named_auditors(backend.ledger, backend.task(task_id).id)
