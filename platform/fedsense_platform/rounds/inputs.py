"""What a worker reads to measure a round: opened updates and the reference data."""

from collections.abc import Collection
from functools import lru_cache

from sqlalchemy import select

from fedsense.round.contribution import Contribution
from fedsense.round.open import PlainUploads
from fedsense.task.draft import open_reference
from fedsense.training.evaluator import Evaluator
from fedsense.wire.messages import Receipt
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Assignment


def opened_updates(
    backend: Backend, task_id: int, round_number: int, authors: Collection[str]
) -> list[Contribution]:
    assignments = select(Assignment.receipt).filter_by(task_id=task_id, round=round_number)
    with backend.db.reading() as session:
        receipts = session.scalars(assignments.where(Assignment.address.in_(authors))).all()
    uploads, key = PlainUploads(backend.spec(task_id)), backend.task_key(backend.task(task_id))
    submissions = [Receipt.parse(each).submission for each in receipts if each]
    return uploads.open_each(submissions, backend.objects.read, key)


@lru_cache(maxsize=4)
def reference_of(backend: Backend, task_id: int) -> Evaluator | None:
    spec, key = backend.spec(task_id), backend.task_key(backend.task(task_id))
    sealed = backend.objects.read(spec.reference) if spec.reference else None
    return open_reference(spec, sealed, key)
