"""Publishing a task: its objects to IPFS, then its terms, escrow and bond to the chain."""

from contextlib import suppress
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from fedsense.errors import NotFoundError, UnreachableError
from fedsense.kinds import KINDS
from fedsense.limits import LIMITS
from fedsense.spec.published import Spec
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import REFERENCE_PURPOSE, SealingKey, seal
from fedsense_chain.conversions import terms_for
from fedsense_chain.errors import UnavailableError
from fedsense_chain.events import TaskPublished
from fedsense_chain.records import Terms
from fedsense_platform.backend import Backend
from fedsense_platform.db.journal import note_block
from fedsense_platform.db.tables import Operator, Publication, ReceiptRecall, Task
from fedsense_platform.keyring import Keyring, key_seed, new_task_key
from fedsense_platform.tasks.challenges import expect_answerable
from fedsense_platform.tasks.funds import funded, to_mint

if TYPE_CHECKING:
    from fedsense.task.draft import Draft

# Each trusted operator costs a call to the chain in every round.
_MOST_TRUSTED_BY_DEFAULT = 16


def publish(backend: Backend, operator: Operator, draft: "Draft") -> Task:
    with backend.signals.lock(f"publish:{operator.address}"):
        terms = _store(backend, operator, draft)
    with funded(backend, operator.address, terms.escrow + terms.bond) as (relayer, signer):
        return _index(backend, relayer.publish(signer, terms))


def _store(backend: Backend, operator: Operator, draft: "Draft") -> Terms:
    from fedsense.task.draft import check_draft  # It loads torch.

    definition, baseline = check_draft(draft)
    settings = definition.settings
    if settings.trusted_operators is None:
        trusted = _other_operators(backend, operator.address)
        settings = settings.model_copy(update={"trusted_operators": trusted})
    earlier = select(func.count(Publication.spec)).filter_by(operator_address=operator.address)
    with backend.db.reading() as session:
        serial = session.scalar(earlier) or 0
    key = new_task_key(
        key_seed(backend), operator.address, draft.model.cid, definition.seed, serial
    )
    reference = draft.reference and seal(draft.reference, key.public_key, REFERENCE_PURPOSE)
    spec = Spec(
        **dict(definition) | {"settings": settings},
        task_key=key.public_key,
        initial_model=draft.model.cid,
        reference=cid_of(reference) if reference else None,
    )
    content = spec.to_bytes()
    LIMITS.enforce("document_bytes", len(content), "the task's spec")

    terms = terms_for(
        spec, cid_of(content), draft.model.tree.root, operator.address, backend.coordinator.address
    )
    # Refuse before anything is stored.
    backend.relayer()
    expect_answerable(backend, terms, spec.sizes)
    to_mint(backend, operator.address, terms.escrow + terms.bond)
    with backend.db.writing() as session:
        contents = filter(None, (content, draft.model.content, reference, draft.shared))
        cids = [backend.objects.keep(session, each) for each in contents]
        session.add(_publication(terms, spec, key, baseline))
    Keyring(backend.settings.home).save(backend.db)
    backend.objects.pin(cids)
    return terms


def adopt_forgotten(backend: Backend, published: TaskPublished) -> None:
    """Indexes a task of this platform's that a restore, or the loss of the database, forgot."""
    terms = published.terms
    with backend.db.reading() as session:
        operator = session.get(Operator, terms.operator)
    if operator is None:
        raise NotFoundError(
            f"its operator {terms.operator} is unknown: add that operator again under the same "
            "name, and run `fedsense reindex`"
        )
    spec = Spec.parse(content := backend.ipfs.get(terms.spec, LIMITS.document_bytes))
    key = Keyring(backend.settings.home).task_key(key_seed(backend), operator.address, spec)
    if key is None:
        raise NotFoundError("its key is lost")
    baseline = None
    if spec.reference:
        from fedsense.task.draft import open_reference  # It loads torch.

        with suppress(UnavailableError):
            sealed = backend.ipfs.get(spec.reference, LIMITS.data_bytes)
            reference = open_reference(spec, sealed, key)
            baseline = reference.baseline() if reference else None
    with backend.db.writing() as session:
        backend.objects.keep(session, content)
        session.merge(_publication(terms, spec, key, baseline))
    _index(backend, published, recall=ReceiptRecall.ASKING, was_restored=True, auditors=None)


def _publication(terms: Terms, spec: Spec, key: SealingKey, baseline: float | None) -> Publication:
    kind = KINDS.member(spec.settings.kind)
    return Publication(
        spec=terms.spec,
        operator_address=terms.operator,
        task_key=key.secret,
        baseline=baseline,
        metric=kind.metric,
        baseline_name=kind.baseline_name,
        initial_model=spec.initial_model,
        reference=spec.reference,
    )


def adopt_interrupted(backend: Backend) -> None:
    """Index any task that reached the chain just before a crash, so its escrow is not stranded."""
    unindexed = select(Publication).where(Publication.spec.not_in(select(Task.spec)))
    with backend.db.reading() as session:
        publications = session.scalars(unindexed).all()
    for each in publications:
        if task_id := backend.ledger.task_of(each.operator_address, each.spec):
            with suppress(UnreachableError):  # Such as while it is not yet confirmed.
                _index(backend, backend.ledger.publication(task_id))


def _index(backend: Backend, published: TaskPublished, **state: object) -> Task:
    terms = backend.confirmed(published).terms
    row = {
        "id": published.task,
        "spec": terms.spec,
        "operator_address": terms.operator,
        "name": Spec.parse(backend.objects.read(terms.spec)).settings.name,
        "rounds": terms.rounds,
        "model": terms.model,
        "model_root": terms.model_root,
        "head": terms.spec,
        "transaction": published.transaction,
    }
    with backend.db.writing() as session:
        session.execute(backend.db.insert_if_new(Task), row | state)
        session.execute(note_block(published.block, published.block_hash))
    return backend.task(published.task)


def _other_operators(backend: Backend, own: str) -> tuple[str, ...]:
    """Those who published most lately."""
    others = select(Task.operator_address).where(Task.operator_address != own)
    latest = others.group_by(Task.operator_address).order_by(func.max(Task.id).desc())
    with backend.db.reading() as session:
        return tuple(session.scalars(latest.limit(_MOST_TRUSTED_BY_DEFAULT)))
