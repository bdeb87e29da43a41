import pytest
import torch

from fedsense.errors import BadInputError
from fedsense.round.drafting import reference_evaluator
from fedsense.round.playing import Round
from fedsense.round.reference import pack_reference
from fedsense.training.device import chosen_device
from tests.core.tasks import LearningTask, contributions, readings


@pytest.mark.parametrize(("name", "message"), [("cuda", "finds no GPU"), ("gpu", "must be auto")])
def test_a_device_that_is_not_there_is_refused(monkeypatch, name, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("FEDSENSE_DEVICE", name)
    with pytest.raises(BadInputError, match=message):
        chosen_device()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.parametrize("model", ["mlp", "cnn", "lstm", "gru"])
def test_a_gpu_learns_and_a_cpu_finds_the_same_figures(monkeypatch, model):
    monkeypatch.setenv("FEDSENSE_DEVICE", "cuda")
    task = LearningTask(model={"type": model, "hidden": [8]})
    for _ in range(4):
        task.advance([0] * 3)
    assert task.accuracy() > 0.9

    blueprint, given = task.rulebook.blueprint, contributions(task.updates([0] * 3))
    figures = {}
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("FEDSENSE_DEVICE", device)
        reference = reference_evaluator(blueprint, pack_reference(readings(1000)))
        assert next(reference.network.module.parameters()).device.type == device
        cases = Round(task.rulebook, task.track, [], given, reference).measure()
        figures[device] = [it for case in cases for it in case.measurement.approximate.values()]
    assert figures["cpu"]
    assert all(map(blueprint.tolerance.allows, figures["cuda"], figures["cpu"]))
