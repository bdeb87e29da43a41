"""Damaged updates and tasks are refused or read. Nothing else may happen."""

import json
from contextlib import suppress

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from fedsense.codecs import pack_update, unpack_update
from fedsense.errors import BadInputError
from fedsense.spec.published import TaskDefinition
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import Draft, check_draft, draft_task
from fedsense.wire.cid import cid_from_bytes, cid_of, cid_to_bytes
from fedsense.wire.records import Cid
from tests.auditor.coordinator import small_draft
from tests.auditor.test_bundles import canonical
from tests.core import tasks
from tests.hostile.fuzzing import JSON_VALUES, altered, capped_memory, damaged, seeded
from tests.platform.participants import draft, waves


@pytest.fixture(scope="module")
def forecast():
    return draft(defence={"name": "default"})


@pytest.fixture(scope="module")
def classifier():
    return small_draft()


@seeded(200)
@given(st.data())
def test_an_update_is_refused_or_has_the_shape_of_the_model(data):
    methods = tasks.bare_methods(size=4)
    whole = pack_update(methods.codec, tasks.update([1, 2, 3, 4]))
    end = 8 + int.from_bytes(whole[:8], "little")

    def with_header(header):
        return len(text := canonical(header)).to_bytes(8, "little") + text + whole[end:]

    headers = altered(json.loads(whole[8:end]), JSON_VALUES | st.sampled_from(["BF16", "F64"]))
    content = data.draw(damaged(whole) | headers.map(with_header))
    with capped_memory(), suppress(BadInputError):
        [section] = unpack_update(methods.codec, content, {"weights": 4}).sections.values()
        assert (section.values.dtype, section.values.shape) == (np.int16, (4,))


@seeded(150)
@given(data=st.data())
def test_a_task_file_is_refused_or_gives_a_task_that_can_be_published(forecast, tmp_path, data):
    table = forecast.definition.settings.model_dump(mode="json", exclude_none=True)
    table |= {"start_at": "2030-01-01T00:00:00"}
    texts = altered(table).map(lambda each: tomli_w.dumps(each).encode())
    (path := tmp_path / "task.toml").write_bytes(
        data.draw(texts | damaged(tomli_w.dumps(table).encode()))
    )
    with capped_memory(4 << 30), suppress(BadInputError):
        made = draft_task(read_task_file(path).settings, waves(0), seed=1)
        assert TaskDefinition.parse(made.definition.to_bytes()).sizes == made.model.sizes


@seeded(150)
@given(data=st.data())
def test_a_publication_is_refused_or_fits_its_model(forecast, classifier, data):
    whole = data.draw(st.sampled_from([forecast, classifier]))
    definition, reference = whole.definition.to_bytes(), whole.reference
    if data.draw(st.integers(0, 2)):
        definition = canonical(data.draw(altered(json.loads(definition), JSON_VALUES)))
    else:
        reference = data.draw(damaged(reference) | damaged(reference, range(400)))
    with capped_memory(), suppress(BadInputError):
        checked, _ = check_draft(Draft(TaskDefinition.parse(definition), whole.model, reference))
        assert TaskDefinition.parse(checked.to_bytes()).sizes == whole.model.sizes


@seeded(20)
@given(st.binary(max_size=4))
def test_a_cid_has_one_spelling(content):
    cid, adapter = cid_of(content), TypeAdapter(Cid)
    letters = "abcdefghijklmnopqrstuvwxyz234567"
    taken = []
    for spelling in {cid[:at] + new + cid[at + 1 :] for at in (7, 58) for new in letters}:
        with suppress(ValidationError):
            taken.append(adapter.validate_python(spelling))

    assert cid in taken
    assert len(taken) == 8 + 8 - 1
    for each in taken:
        assert cid_from_bytes(bytes([1, 0x55, 0x12, 32]) + cid_to_bytes(each)[4:]) == each
