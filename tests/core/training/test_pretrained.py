import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fedsense.errors import BadInputError
from fedsense.export import ExportedModel
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import draft_task, reference_evaluator
from tests.core.tasks import LearningTask, readings, settings


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task = LearningTask()
    for _ in range(3):
        task.advance([0] * 3)
    exported = ExportedModel.of(task.methods.definition, task.state.model)
    [path] = exported.save(tmp_path_factory.mktemp("trained") / "model", onnx=False)
    return task, exported, path


def start(path, reference=None, **changes):
    chosen = settings(**{"model": {"hidden": [8]}} | changes)
    return draft_task(chosen, reference or readings(5), seed=2, pretrained=path)


def accuracy(draft):
    return reference_evaluator(draft.definition, draft.reference).score(draft.model.floats)


@pytest.mark.parametrize("sharing", ["all", "head"])
def test_a_task_goes_on_exactly_where_an_exported_model_stopped(trained, sharing):
    task, exported, path = trained
    draft = start(path, sharing=sharing)
    assert draft.definition.data_schema.inputs == task.methods.definition.data_schema.inputs
    again = ExportedModel.of(draft.definition, draft.model).module.state_dict()
    assert all(torch.equal(again[name], it) for name, it in exported.module.state_dict().items())
    assert accuracy(draft) > 0.9 > accuracy(start(None)) + 0.2


def test_readings_in_other_units_are_scaled_into_the_models_range(trained):
    usual = readings(5)
    assert accuracy(start(trained[2], replace(usual, readings=usual.readings * 1000 + 7))) > 0.9


@pytest.mark.parametrize("labels", [["cold", "warm"], ["a", "b", "c"]])
def test_other_labels_keep_the_backbone_and_get_a_fresh_head(trained, labels):
    other = replace(readings(5), targets=np.resize(labels, 200))
    moved, fresh = (start(path, other, sharing="head").model for path in (trained[2], None))
    known = start(trained[2], sharing="head").model
    assert np.array_equal(moved.sections["weights"], fresh.sections["weights"])
    assert np.array_equal(moved.sections["backbone_weights"], known.sections["backbone_weights"])


def test_plain_weights_may_be_half_precision_and_hold_more(trained, tmp_path):
    state = {name: it.half() for name, it in trained[1].module.state_dict().items()}
    save_file(state | {"unused": torch.ones(1)}, tmp_path / "plain.safetensors")
    assert accuracy(start(tmp_path / "plain.safetensors")) > 0.9


def test_what_does_not_fit_is_refused(trained, tmp_path):
    state = {name: it * np.nan for name, it in trained[1].module.state_dict().items()}
    save_file(state, tmp_path / "nan.safetensors")
    save_file({name: it.char() for name, it in state.items()}, tmp_path / "int8.safetensors")
    swapped = {"features": ["b", "a"], "target": "y", "window": 4}
    for path, changes, message in [
        (trained[2], {"model": {"hidden": [9]}}, r"1.bias has the shape \[8\], where \[9\]"),
        (trained[2], {"model": {"type": "gru"}}, "is missing"),
        (trained[2], {"data": swapped}, "another order"),
        (tmp_path / "nan.safetensors", {}, "must be finite"),
        (tmp_path / "int8.safetensors", {}, "floating-point"),
        (tmp_path / "absent", {}, "no such file"),
    ]:
        with pytest.raises(BadInputError, match=message):
            start(path, **changes)


def test_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "model.pt").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(BadInputError, match="can run code"):
        start(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_paths_are_relative_to_the_task_file_and_are_not_published(tmp_path):
    (tmp_path / "task.toml").write_text(
        'name = "x"\nkind = "classify"\ndata.shared = "open.csv"\nmodel.pretrained = "start.bin"'
    )
    task = read_task_file(tmp_path / "task.toml")
    assert (task.shared, task.pretrained) == (tmp_path / "open.csv", tmp_path / "start.bin")
    assert not any(name in task.settings.to_bytes() for name in (b"open.csv", b"start.bin"))
