"""From an operator's settings and reference data to a task that is ready to publish."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedsense.data.column_defaults import settled, with_quantities
from fedsense.data.examples import Examples
from fedsense.data.problems import coarsened, summarise
from fedsense.errors import BadInputError
from fedsense.kinds import KINDS
from fedsense.privacy.modes import mode_of
from fedsense.round.filter import can_run
from fedsense.rules.defences import DEFENCES
from fedsense.rules.early_stopping import check_stopping
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import TaskDefinition
from fedsense.spec.seeds import generator
from fedsense.spec.settings import TaskSettings
from fedsense.spec.versions import newest_rules
from fedsense.task.compatibility import ruled_out
from fedsense.task.methods import load_methods
from fedsense.task.reference import pack_reference, unpack_reference
from fedsense.task.shared_data import check_shared, draw_shared
from fedsense.topologies import topology_of
from fedsense.training.evaluator import Evaluator
from fedsense.training.evidence import evidence_sizes, has_sizes
from fedsense.training.memory import bounded_outputs
from fedsense.training.pretrained import Pretrained
from fedsense.training.problem import Problem
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import REFERENCE_PURPOSE, SealingKey
from fedsense.wire.model import Model

_FEWEST_REFERENCE_ROWS = 20


@dataclass(frozen=True, eq=False)
class Draft:
    definition: TaskDefinition
    model: Model
    reference: bytes | None
    shared: bytes | None = None


def draft_task(
    settings: TaskSettings,
    reference: Examples | None,
    seed: int,
    *,
    shared: Examples | None = None,
    pretrained: Path | None = None,
) -> Draft:
    """Refuses, with the reason, any task that could not be run."""
    settings = settings.model_copy(update={"data": settled(settings.data, reference)})
    kind = KINDS.member(settings.kind)
    schema = kind.schema_for(settings, reference)
    if reference is not None:
        summary = coarsened(summarise(reference, settings.data))
        schema = schema.model_copy(update={"summary": summary})
    start = Pretrained.read(pretrained, settings) if pretrained else None
    problem = Problem(settings, start.schema(settings.data, schema) if start else schema)
    sample = None
    if reference is not None and settings.data.reference_rows:
        rng = generator(seed, "reference")
        sample = reference.take(kind.draw(reference, settings.data.reference_rows, rng)).compact()
        if len(sample) < _FEWEST_REFERENCE_ROWS:
            raise BadInputError(
                f"the reference data and data.reference_rows give {len(sample)} examples, "
                f"and judging updates takes at least {_FEWEST_REFERENCE_ROWS}"
            )
    public = draw_shared(settings, shared, sample, seed)
    definition = TaskDefinition(
        rules_version=newest_rules(),
        settings=settings,
        seed=seed,
        data_schema=problem.schema,
        sizes=problem.sizes,
        has_reference=sample is not None,
        shared=cid_of(public) if public else None,
    )
    packed = None if sample is None else pack_reference(sample)
    definition, fresh = _completed(definition, problem), problem.initial_model(seed)
    model = start.model(problem, fresh) if start else fresh
    return with_evidence(Draft(definition, model, packed, public))


def with_evidence(draft: Draft) -> Draft:
    """With a section for each kind of evidence that its checks read, and for no other."""
    definition = draft.definition
    problem = Problem(definition.settings, definition.data_schema, definition.rules_version)
    possible, unmet = evidence_sizes(problem), frozenset(ruled_out(definition))
    checks = definition.method(DEFENCES).checks(definition.has_reference)
    read = {getattr(it, "section", None) for it in checks if can_run(it, possible, unmet)}
    blank = {name: np.zeros(size, np.int32) for name, size in possible.items() if name in read}
    model = Model(
        {name: it for name, it in draft.model.sections.items() if name not in possible} | blank
    )
    return replace(
        draft, definition=definition.model_copy(update={"sizes": dict(model.sizes)}), model=model
    )


def check_draft(draft: Draft) -> tuple[TaskDefinition, float | None]:
    """For a draft made elsewhere: its definition in full, and the baseline on its reference."""
    definition = draft.definition
    problem = Problem(definition.settings, definition.data_schema)
    if not has_sizes(problem, definition.sizes) or definition.sizes != draft.model.sizes:
        raise BadInputError(f"the model has {draft.model.sizes} values, not {problem.sizes}")
    if definition.has_reference != (draft.reference is not None):
        raise BadInputError("the definition and the upload disagree on having reference data")
    try:
        reference = reference_evaluator(definition, draft.reference)
        check_shared(definition, problem, draft.shared, reference.examples if reference else None)
        loss = baseline = 0.0
        if reference:
            with bounded_outputs(reference.network.module):
                loss, baseline = reference.loss(draft.model.floats), reference.baseline()
    except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise BadInputError(f"the reference data does not fit the task: {error}") from None
    if not math.isfinite(loss + baseline):
        raise BadInputError("the model's loss on the reference data is not finite")
    definition = _completed(definition, problem)
    check_stopping(definition.settings.stopping, baseline)
    return definition, baseline if reference else None


def _completed(definition: TaskDefinition, problem: Problem) -> TaskDefinition:
    settings, methods = definition.settings, load_methods(definition)
    mode_of(definition).check_model(problem)
    goal = settings.stopping.goal or problem.kind.goal
    data = settings.data if definition.format == 1 else with_quantities(settings.data, None)
    completed = {
        # The operator's answers about its own files may name a meter, and concern nobody else.
        "data": data.model_copy(update={"read": ReadOptions()}),
        "topology": settings.topology.completed_by(topology_of(definition)),
        "model": settings.model.completed_by(problem.architecture),
        "trainer": settings.trainer.completed_by(methods.trainer),
        "stopping": settings.stopping.model_copy(update={"goal": goal}),
        "codec": settings.codec.completed_by(methods.codec),
        "selection": settings.selection.completed_by(methods.selector),
        "payout": settings.payout.completed_by(methods.payout),
        "defence": settings.defence.completed_by(definition.method(DEFENCES)),
    }
    return definition.model_copy(update={"settings": settings.model_copy(update=completed)})


def reference_evaluator(definition: TaskDefinition, reference: bytes | None) -> Evaluator | None:
    if reference is None:
        return None
    schema = definition.data_schema
    problem = Problem(definition.settings, schema, definition.rules_version)
    return Evaluator(problem, unpack_reference(reference, schema))


def open_reference(
    definition: TaskDefinition, sealed: bytes | None, key: SealingKey
) -> Evaluator | None:
    return reference_evaluator(definition, sealed and key.open(sealed, REFERENCE_PURPOSE))
