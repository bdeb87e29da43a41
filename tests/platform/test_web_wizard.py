"""Publishing from the dashboard's forms."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from fedsense.export import ExportedModel
from fedsense.spec.task_file import read_task_file
from fedsense.templates import templates
from fedsense_platform.web.pages.wizard.drafts import WizardDraft
from fedsense_platform.web.pages.wizard.methods import methods
from tests.platform.visitors import Account, error_beside, readings, text_of


@pytest.fixture(scope="module")
def account(platform):
    return Account(platform)


@pytest.fixture(scope="module")
def visitor(account):
    return account.visitor()


@pytest.fixture(scope="module")
def form(visitor):
    return upload(visitor, readings())


def upload(visitor, content, template="series", name="wave.csv"):
    return visitor.send_form(f"/dashboard/new/{template}", files={"file": (name, content)})


def submit(visitor, form, files=None, **changes):
    """Sends the form as a browser would, with some fields changed."""
    fields = {}
    typed = re.findall('<input type="text" id=".*?" name="(.*?)".*? value="(.*?)"', form.text)
    ticked = re.findall('type="checkbox" name="(.*?)" value="(.*?)" checked', form.text)
    picked = re.findall(
        r'<select id="(\S*)"(?:(?!</select).)*value="(\S*)" selected', form.text, re.S
    )
    for name, value in typed + ticked + picked:
        fields.setdefault(name, []).append(html.unescape(value))
    return visitor.send_form("/dashboard/account", form.url, files, **fields | changes)


@pytest.mark.parametrize("name", [name for name, each in templates().items() if each.tabular])
def test_each_template_makes_a_task_as_it_stands(visitor, name):
    rows = (f"{1_780_000_000 + 3600 * at},{at % 17},{'ab'[at // 600]}" for at in range(1200))
    reviewed = submit(visitor, upload(visitor, "\n".join(["time,value,state", *rows]), name))
    assert f"Escrow {templates()[name].settings.get('rounds', 20)} rounds" in text_of(reviewed)


def test_quantities_and_bounds_are_shown_and_can_be_corrected(visitor):
    form = upload(visitor, readings().replace(b"level,other", b"<b>rain</b>,other"))
    assert "An amount (inferred)" in form.text
    assert "<b>" not in form.text
    both = {"data.target": "other", "data.features": ["<b>rain</b>", "other"]}
    assert "rain</b>: an amount, summed" in text_of(submit(visitor, form, **both))
    both |= {"quantity:<b>rain</b>": "level", "min:other": "0", "max:other": "6"}
    reviewed = text_of(submit(visitor, form, **both))
    assert "rain</b>: a level" in reviewed
    assert "at least 0 and at most 6" in reviewed
    assert "above" in error_beside(submit(visitor, form, **both | {"max:other": "-1"}), "max-2")


def test_an_answer_about_a_meter_can_be_corrected_and_left_behind(visitor):
    rows = (f"{1_780_000_000 + 3600 * at},{5000 + at},{at % 17}" for at in range(400))
    form = upload(visitor, "\n".join(["time,energy,other", *rows]))
    assert "A running total (inferred)" in form.text
    asked = submit(visitor, form)
    assert "An amount in each interval" in text_of(asked)
    visitor.send_form(asked.url, answer="amount")
    submit(visitor, form, **{"quantity:energy": "counter"})
    assert 'energy = "amount"' not in visitor.get(f"{form.url}/task.toml").text
    other = submit(visitor, form, **{"data.target": "other", "data.features": ["other"]})
    assert other.url.endswith("/review")


def test_a_chosen_method_takes_its_own_options_and_no_other(visitor, tmp_path):
    form = upload(visitor, readings())
    chosen = {"defence.name": "trimmed-mean", "defence:trimmed-mean.trim_percent": "10"}
    chosen |= {"model.type": "gru", "model:gru.hidden": "[8, 4]", "model:mlp.hidden": "nonsense"}
    assert "Trimmed mean. Drops extremes" in text_of(submit(visitor, form, **chosen))
    (tmp_path / "task.toml").write_bytes(visitor.get(f"{form.url}/task.toml").content)
    written = read_task_file(tmp_path / "task.toml").settings
    assert written.defence.model_dump() == {"name": "trimmed-mean", "trim_percent": 10}
    assert written.model.model_dump() == {"type": "gru", "hidden": [8, 4]}
    assert written.payout.options == {}


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("name", " ", "This is needed"),
        ("rounds", "many", "valid integer"),
        ("reward_per_round", "0", "greater than or equal to 1"),
        ("deadline", "soon", "not a length of time"),
        ("deadline", "8d", "half of dispute_window"),
        ("start_at", "tomorrow", "a date and a time"),
        ("data.features", [], "at least one column"),
        ("data.window", "0", "greater than 0"),
        ("model:mlp.hidden", "[0]", "greater than or equal to 1"),
        ("model:mlp.hidden", "wide", "like [64]"),
        ("model.type", "mpl", "not installed"),
        ("train.lr", "fast", "valid number"),
    ],
)
def test_an_error_stands_beside_its_field(visitor, form, field, value, said):
    answer = submit(visitor, form, description="kept", **{field: value})
    assert said in error_beside(answer, field)
    assert ">kept</textarea>" in answer.text


def test_every_method_describes_itself_and_is_taken_or_refused_in_words(visitor):
    form = upload(visitor, readings())
    for method in methods():
        for name, member in (method.members or {}).items():
            assert member.summary, name
            answer = submit(visitor, form, **{method.chooser: name})
            assert answer.status_code == 200, name
            assert answer.url.endswith("/review") or 'role="alert"' in answer.text, name


def test_noise_brings_its_own_methods_and_its_cautions(visitor, form):
    reviewed = submit(visitor, form, **{"privacy.mode": "central", "privacy.epsilon": "4"})
    assert "Epsilon is 4" in text_of(reviewed)
    assert "protects nobody" in error_beside(
        submit(visitor, form, **{"privacy.epsilon": "4"}), "privacy.mode"
    )


def test_the_review_names_the_layers_of_the_filter_that_cannot_run(visitor, form):
    assert "runs without" not in text_of(submit(visitor, form))
    reviewed = submit(visitor, form, **{"privacy.mode": "local", "privacy.epsilon": "4"})
    assert "runs without the test for real data" in text_of(reviewed)


def test_a_task_starts_from_an_uploaded_model_until_that_is_dropped(platform, account, visitor):
    form = upload(visitor, readings())

    def draft():
        return WizardDraft.open(
            platform.home, account.row.address, int(form.url.split("/")[-1])
        ).to_publish()

    submit(visitor, form)
    earlier = draft()
    content = ExportedModel.of(earlier.definition, earlier.model).to_bytes()
    refused = submit(visitor, form, {"pretrained": ("m.safetensors", content[:99])})
    assert "m.safetensors cannot be read".casefold() in text_of(refused).casefold()
    assert str(platform.home) not in refused.text
    submit(visitor, form, {"pretrained": ("m.safetensors", content)})
    assert draft().model.content == earlier.model.content
    assert 'pretrained = "m.safetensors"' in visitor.get(f"{form.url}/task.toml").text
    submit(visitor, form, afresh="on")
    assert draft().model.content != earlier.model.content


def test_images_are_uploaded_with_their_labels(visitor):
    pixels = np.random.default_rng(0).bytes(40 * 64)
    images = bytes([0, 0, 8, 3]) + np.array([40, 8, 8], ">u4").tobytes() + pixels
    labels = bytes([0, 0, 8, 1, 0, 0, 0, 40, *[0, 1] * 20])
    files = [("file", ("labels-idx1", labels)), ("file", ("images-idx3", images))]
    form = visitor.send_form("/dashboard/new/digits", files=files)
    assert "40 examples in images-idx3" in text_of(submit(visitor, form))


def test_a_file_that_is_no_table_is_refused_beside_its_field(visitor):
    assert "drafts" not in error_beside(upload(visitor, b"", name="../../empty.csv"), "file")


def test_an_unclear_file_is_asked_about_and_the_answer_is_kept(visitor):
    times = [f"03/04/2026 {minute // 60:02}:{minute % 60:02}" for minute in range(400)]
    asked = upload(visitor, readings(times))
    assert "drafts" not in text_of(asked)
    for wrong in ("", "sideways"):
        assert error_beside(visitor.send_form(asked.url, answer=wrong), "answer")
    form = visitor.send_form(asked.url, answer="day-first")
    assert "400 rows from 2026-04-03" in text_of(form)
    submit(visitor, form)
    assert 'date_order = "day-first"' in visitor.get(f"{form.url}/task.toml").text


def test_the_task_file_and_the_published_task_are_the_same(platform, account, visitor, tmp_path):
    form = upload(visitor, readings())
    submit(
        visitor, form, name='A "quoted" naïve name', start_at="2099-07-01T12:00", zone="Asia/Tokyo"
    )
    (tmp_path / "task.toml").write_bytes(visitor.get(f"{form.url}/task.toml").content)
    assert Account(platform).visitor().get(f"{form.url}/task.toml").status_code == 404

    def publish(_):
        return visitor.send_form("/dashboard/account", f"{form.url}/publish").url

    with ThreadPoolExecutor(2) as pool:
        [url] = set(pool.map(publish, range(2)))
    published = account.api.spec(account.api.task(int(url.split("/")[-1])).spec).settings
    written = read_task_file(tmp_path / "task.toml")
    same = {"name", "kind", "rounds", "deadline", "start_at", "data", "train"}
    assert written.settings.model_dump(include=same) == published.model_dump(include=same)
    assert written.reference.name == "wave.csv"
    assert published.start_at == datetime(2099, 7, 1, 3, tzinfo=UTC)
    assert not [*platform.home.glob(f"drafts/*/{form.url.split('/')[-1]}/upload")]


def test_only_readings_may_be_past_the_limit_on_documents(visitor):
    large = readings() + b"\n" * 1_100_000
    assert "400 rows" in text_of(upload(visitor, large))
    assert visitor.post("/dashboard/sign-in", files={"file": large}).status_code == 413
