"""Check 3: the spec, and the terms that it implies."""

from collections.abc import Iterator

from fedsense.errors import UnreachableError
from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.spec.published import Spec
from fedsense.spec.versions import NewerVersionError
from fedsense.task.methods import load_methods
from fedsense.wire.model import Model
from fedsense_auditor.checks import Check
from fedsense_auditor.fetcher import Fetcher
from fedsense_auditor.history import History
from fedsense_auditor.results import AuditNotes
from fedsense_chain.conversions import terms_for
from fedsense_chain.records import Terms


def read_rules(
    history: History, fetcher: Fetcher, notes: AuditNotes
) -> tuple[Spec, Methods] | None:
    content = fetcher.get("the spec", history.terms.spec, LIMITS.document_bytes, None)
    if content is None:
        notes.skip([Check.TERMS], None, "the spec cannot be read")
        return None
    with notes.making(Check.TERMS, None):
        try:
            spec = Spec.parse(content, "the spec")
        except NewerVersionError as error:
            # As with a store that is out of reach, nothing is shown about the record.
            raise UnreachableError(f"could not check: {error}") from None
        if not spec.is_spelled_by(content):
            message = "the spec is not canonical JSON, so readers could disagree on what it says"
            notes.fail(Check.TERMS, None, message)
        LIMITS.enforce("parameters", sum(spec.sizes.values()), "the spec's model")
        methods = load_methods(spec)
        LIMITS.enforce("data_bytes", methods.uploads.upload_bytes, "an update of this task")
        return spec, methods
    return None


def terms_faults(spec: Spec, terms: Terms, model: Model | None) -> Iterator[str]:
    root = terms.model_root if model is None else model.tree.root
    promised = terms_for(spec, terms.spec, root, terms.operator, terms.coordinator)
    for field, held in terms:
        due = getattr(promised, field)
        if held < due if field == "bond" else held != due:
            yield f"the chain has {field} {held}, where the spec implies {due}"
    if spec.has_reference != (spec.reference is not None):
        yield "the spec contradicts itself on having reference data"
