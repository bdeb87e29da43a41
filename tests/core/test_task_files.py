import pytest

from fedsense.errors import BadInputError
from fedsense.spec.published import TaskDefinition
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import draft_task
from tests.core.tasks import readings

TASK = """
name = "Dust"
kind = "classify"
[data]
features = ["a", "b"]
target = "y"
window = 4
reference = "held.csv"
"""


@pytest.fixture
def task(tmp_path):
    path = tmp_path / "task.toml"
    path.write_text(TASK)
    return path


def draft(task, *overrides):
    return draft_task(read_task_file(task, overrides).settings, readings(0), seed=1)


def test_paths_are_relative_to_the_file_and_are_not_published(task):
    read = read_task_file(task, ['deadline="10m"', "data.window=5", "fleet.size=3"])
    assert (read.reference, read.fleet) == (task.parent / "held.csv", {"size": 3})
    assert (read.settings.deadline, read.settings.data.window) == (600, 5)
    assert read.settings.data.features == ("a", "b")
    assert b"held.csv" not in read.settings.to_bytes()


def test_a_published_task_states_every_default_and_reads_back(task):
    definition = draft(task, 'defence.name="multi-krum"').definition
    again = TaskDefinition.parse(definition.to_bytes())
    assert again.to_bytes() == definition.to_bytes()
    assert again.settings.defence.options == {"attackers_percent": 30}
    assert again.settings.model.options == {"hidden": [64]}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("round=3", r"unknown key 'round' \(did you mean 'rounds'\?\)"),
        ("data.windw=3", r"data: unknown key 'windw' \(did you mean 'window'\?\)"),
        ("model.hiden=[3]", r"model: unknown key 'hiden' \(did you mean 'hidden'\?\)"),
        ("payout.bonus=3", r"payout: unknown key 'bonus' \(.*bonus_percent"),
        ('model.type="lsmt"', "did you mean 'lstm'"),
        ('kind="clasify"', "did you mean 'classify'"),
        ('defence.name="multikrum"', "did you mean 'multi-krum'"),
        ('train.loss="mse"', "'mse' is no loss for classify tasks"),
        ('train.optimizer="adamw"', "train.optimizer: .*'adam', 'sgd'"),
        ("defence.name=none", "text needs quotes"),
        ("rounds=0", "rounds: .*greater than or equal to 1"),
        ("train.lr=nan", "train.lr: .*finite"),
        ("train={steps=1,epochs=1}", "steps or epochs, not both"),
        ('deadline="soon"', "deadline: 'soon' is not a length of time"),
        ('deadline="8d"', "at most half of dispute_window"),
        ("min_updates=5001", "min_updates: .*5000"),
        ("payout.bonus_percent=31", "payout.bonus_percent: .*30"),
        ("selection.places=2", "only 2 places, and min_updates needs 3"),
        ("data.reference_rows=5", "give 5 examples.*at least 20"),
        ("data.reference=3", "data.reference must be a path"),
        ("model.hidden=[1000000,1000000]", "parameters: 1,000,012,000,002 against 50,000,000"),
        ("x=" + "[" * 40 + "]" * 40, "document depth: 33 against 32"),
        ("x=" + "[" * 5000 + "]" * 5000, "limit on document depth"),
        ("rounds=" + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_setting_is_named(task, override, message):
    with pytest.raises(BadInputError, match=message):
        draft(task, override)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "name: .*required.*kind: .*required"),
        (b"name = ", "not valid TOML"),
        ('name = "Staub ä"'.encode("latin-1"), "not UTF-8"),
        (b"#" * 1_000_001, "1,000,001 against 1,000,000 allowed"),
    ],
    ids=["empty", "syntax", "encoding", "size"],
)
def test_a_wrong_file_is_refused(task, content, message):
    task.write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        read_task_file(task)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadInputError, match=r"cannot read .*absent\.toml"):
        read_task_file(tmp_path / "absent.toml")


@pytest.mark.parametrize("name", ["roni", "roni+foolsgold", "fltrust", "accuracy-reputation"])
def test_a_defence_that_needs_reference_data_says_so(task, name):
    with pytest.raises(BadInputError, match=r"defence needs data\.reference"):
        draft(task, f'defence.name="{name}"', "data.reference_rows=0")


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("name = \u201cdust\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('name =\u00a0"dust"', "NO-BREAK SPACE"),
        (r'reference = "C:\Users\me.csv"', "Write a path with /"),
    ],
)
def test_a_line_that_is_not_toml_is_shown(tmp_path, line, shown):
    (path := tmp_path / "task.toml").write_text(f"rounds = 1\n{line}\n", encoding="utf-8")
    with pytest.raises(BadInputError, match=f"line 2.*{shown}"):
        read_task_file(path)


def test_a_topology_is_a_name_or_a_table(task):
    for override in ('topology="star"', 'topology.name="star"'):
        assert draft(task, override).definition.settings.topology.name == "star"
    with pytest.raises(BadInputError, match="did you mean 'star'"):
        draft(task, 'topology="stat"')
    with pytest.raises(BadInputError, match="topology: unknown key"):
        draft(task, 'topology="star"', "topology.points=5")
