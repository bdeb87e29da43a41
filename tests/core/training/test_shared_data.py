from dataclasses import replace

import numpy as np
import pytest

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.privacy.terms import cautions
from fedsense.task.draft import check_draft, draft_task, reference_evaluator
from fedsense.task.reference import unpack_reference
from fedsense.wire.cid import cid_of
from tests.core.tasks import address, readings, settings

DATA = {"features": ["a", "b"], "target": "y", "window": 4, "reference_rows": 50}


def drafted(reference, shared, rows=40):
    chosen = settings(data=DATA | {"shared_rows": rows}, train={"lr": 0.02, "steps": 60})
    return draft_task(chosen, reference, seed=1, shared=shared)


def examples_in(draft, content):
    return unpack_reference(content, draft.definition.data_schema)


def test_shared_examples_teach_someone_a_label_that_they_never_see():
    draft, own = drafted(readings(1), readings(2)), readings(3)
    own = own.take(np.flatnonzero(own.targets == "high"))
    reference = reference_evaluator(draft.definition, draft.reference)
    learner, base = Learner(draft.definition, own, address(0)), draft.model.floats["weights"]
    alone = reference.score({"weights": base + learner.change(draft.model, 1)["weights"]})
    learner.share(examples_in(draft, draft.shared))
    helped = reference.score({"weights": base + learner.change(draft.model, 1)["weights"]})
    assert helped > alone + 0.2
    assert learner.rows == len(own)


def test_no_reading_of_the_sealed_sample_is_shared_even_from_a_copy_of_its_file():
    values = np.random.default_rng(0).normal(size=(1003, 2)).astype(np.float32)
    series = Examples(values, np.arange(1000), 4, np.resize(["high", "low"], 1000))
    draft = drafted(series, replace(series, readings=values.copy()), rows=400)
    shared, sealed = (examples_in(draft, it).readings for it in (draft.shared, draft.reference))
    assert not np.isin(shared[:, 0], sealed[:, 0]).any()
    check_draft(draft)


def test_the_operator_is_cautioned_before_examples_become_public():
    [caution] = cautions(settings(data=DATA | {"shared_rows": 40}), 100)
    assert "40 of your examples public" in caution
    assert not cautions(settings(data=DATA), 100)


def test_a_platform_refuses_a_draft_that_shares_its_sealed_sample():
    draft = drafted(readings(1), readings(2), rows=50)
    with pytest.raises(BadInputError, match="disagree"):
        check_draft(replace(draft, shared=None))
    leaking = draft.definition.model_copy(update={"shared": cid_of(draft.reference)})
    with pytest.raises(BadInputError, match="include some of the sealed"):
        check_draft(replace(draft, definition=leaking, shared=draft.reference))


@pytest.mark.parametrize(
    ("shared", "rows", "message"),
    [(None, 40, "need both"), (readings(2), 0, "need both"), (readings(1), 151, "has 150 ex")],
)
def test_nothing_becomes_public_unless_a_file_and_a_number_say_so(shared, rows, message):
    with pytest.raises(BadInputError, match=message):
        drafted(readings(1), shared, rows)
