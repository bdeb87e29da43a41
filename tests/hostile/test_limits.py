"""Input past each limit is refused by name, under a cap on memory and on time."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest

from fedsense.data.loading import load_examples
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings
from fedsense.spec.published import Spec
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import draft_task
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense_client import Link
from fedsense_participant.training.learner import MonitoredLearner
from fedsense_platform.web.app import create_app
from tests.chain.world import changed
from tests.hostile.fuzzing import capped_memory
from tests.platform.participants import draft, waves

pytestmark = pytest.mark.timeout(30, func_only=True)


@pytest.fixture(scope="module")
def client(platform, account):
    """The application in this process, so that the cap applies to it."""
    client = create_app(platform.settings).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {account.api.http.token}"
    return client


@pytest.fixture(scope="module")
def small():
    return draft()


def refusal(client, path, **request):
    with capped_memory():
        answer = client.post(path, **request)
    assert answer.status_code in (400, 413)
    assert len(answer.data) < 2000
    return answer.json["error"]


def publishing(client, definition, model, reference):
    parts = {"blueprint": definition, "model": model, "reference": reference}
    form = {name: (io.BytesIO(content), name) for name, content in parts.items()}
    return refusal(client, "/api/v1/tasks", data=form)


def with_hidden(definition, *widths):
    model = changed(definition.settings.model, hidden=list(widths))
    return changed(definition, settings=changed(definition.settings, model=model))


def test_the_cap_on_memory_holds():
    with capped_memory(), pytest.raises(MemoryError):
        np.zeros(2 << 30, np.uint8)


@pytest.mark.parametrize("path", ["/api/v1/claims", "/api/v1/tasks/1/session", "/rpc"])
@pytest.mark.parametrize(
    ("body", "named"),
    [
        pytest.param("[" * 33 + "]" * 33, "DOCUMENT_DEPTH", id="just too deep"),
        pytest.param('{"a":' * 190_000, "DOCUMENT_DEPTH", id="too deep to parse"),
        pytest.param(" " * 1_000_001, "1,000,000 bytes", id="too long"),
    ],
)
def test_json_past_a_limit(client, path, body, named):
    assert named in refusal(client, path, data=body, content_type="application/json")


def test_json_at_the_limits_gets_a_short_answer(client):
    deep = json.loads("[" * 31 + "]" * 31)
    for operators in (deep, [0] * 300_000):
        assert "operators" in refusal(client, "/api/v1/claims", json={"operators": operators})


def test_a_definition_that_declares_too_much(client, small):
    usual, schema = small.definition, small.definition.data_schema
    wrong = [
        (changed(usual, sizes={"weights": 10**12}), "is expected"),
        (with_hidden(usual, 10**6, 10**6), "MAX_PARAMETERS"),
        (with_hidden(usual, 7000, 7000), "values, not"),
        (changed(usual, data_schema=changed(schema, shape=(2**62, 2**62))), "MAX_PARAMETERS"),
    ]
    for definition, named in wrong:
        assert named in publishing(
            client, definition.to_bytes(), small.model.content, small.reference
        )
    assert "DOCUMENT_DEPTH" in publishing(client, b"[" * 5000, b"", b"")


def test_a_small_model_that_puts_out_too_much(client, small):
    many = draft_task(small.definition.settings, waves(0, 1000), seed=1)
    definition = with_hidden(many.definition, 10**6)
    sizes = Problem(definition.settings, definition.data_schema).sizes
    model = Model({"weights": np.zeros(sizes["weights"], np.int32)})
    parts = (changed(definition, sizes=sizes).to_bytes(), model.content, many.reference)

    assert "MAX_TRAINING_BYTES" in publishing(client, *parts)


def test_an_agent_refuses_a_spec_before_it_takes_the_memory(small):
    cid, window = small.model.cid, 10_000
    usual = Spec(**dict(small.definition), task_key="0" * 64, initial_model=cid, reference=None)
    wide = with_hidden(usual, 200_000)
    settings = changed(wide.settings, model=changed(wide.settings.model, type="cnn"))
    schema = changed(usual.data_schema, shape=(window, 1))
    sizes = Problem(settings, schema).sizes
    long = replace(waves(1, window).take(slice(1)), window=window)
    wrong = [
        (with_hidden(usual, 10**6, 10**6), waves(1), "MAX_PARAMETERS"),
        (with_hidden(usual, 7000, 7000), waves(1), "size that its spec declares"),
        (changed(wide, settings=settings, data_schema=schema, sizes=sizes), long, "TRAINING_BYTES"),
    ]
    for spec, examples, named in wrong:
        with capped_memory(), pytest.raises(BadInputError, match=named):
            MonitoredLearner(spec, examples, "0x" + "1" * 40, print)


def test_categories_cannot_multiply_a_participants_data(tmp_path):
    (tmp_path / "own.csv").write_text("kind,level\n" + "a,1.5\nb,2.5\n" * 10_000)
    data = DataSettings(features=("kind",), target="level", categories={"kind": ()})
    declared = {"kind": ("a", "b", *map(str, range(100_000)))}
    load_examples(tmp_path / "own.csv", data)

    with capped_memory(), pytest.raises(BadInputError, match="a category may have"):
        load_examples(tmp_path / "own.csv", data, categories=declared)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        pytest.param("#" * 1_000_001, "DOCUMENT_BYTES", id="too long"),
        pytest.param("a = " + "[" * 400_000, "DOCUMENT_DEPTH", id="deep list"),
        pytest.param("a." * 400_000 + "a = 1", "DOCUMENT_DEPTH", id="deep key"),
        pytest.param("a = {" + '"a" .' * 190_000 + "a = 1}", "DOCUMENT_DEPTH", id="inline key"),
        pytest.param("min_updates = 5001", "5000", id="participants"),
        pytest.param(f"data.features = {[*map(str, range(10**5)), '7']}", "twice", id="features"),
    ],
)
def test_a_task_file_past_a_limit(tmp_path, text, named):
    (tmp_path / "task.toml").write_text(text)

    with capped_memory(), pytest.raises(BadInputError, match=named):
        read_task_file(tmp_path / "task.toml")


@pytest.mark.parametrize("host", ["a.example", "127.0.0.1.example", "localhost@a.example", "[::]"])
def test_a_link_to_another_machine_needs_tls(host):
    assert Link.parse(f"https://{host}/join/1").task == 1
    with pytest.raises(BadInputError, match="must be reached by https"):
        Link.parse(f"http://{host}/join/1")
