"""Choosing a device. What runs on a real GPU is in tests/gpu."""

import pytest
import torch

from fedsense.errors import BadInputError
from fedsense.models.cudnn import aligned
from fedsense.models.network import Network
from fedsense.spec.published import Scale, Schema
from fedsense.training import device
from fedsense.training.device import chosen_device, measuring_device, multiply_adds, training_device
from fedsense.training.problem import Problem
from tests.core.tasks import settings

SCHEMA = Schema(shape=(4, 2), inputs=Scale(centre=(0,), spread=(1,)), labels=("a", "b", "c"))
MANY = 10**9


def problem(model="mlp"):
    return Problem(settings(model={"type": model, "hidden": [5]}), SCHEMA)


@pytest.fixture
def listed_gpu(monkeypatch):
    """torch lists a GPU. Work for it goes to the device that is given."""
    monkeypatch.setattr(device, "_IS_CUDA_BUILD", True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("FEDSENSE_DEVICE", "auto")
    device._start_gpu.cache_clear()
    yield lambda name: monkeypatch.setattr(device, "GPU", torch.device(name))
    device._start_gpu.cache_clear()


@pytest.mark.parametrize(("name", "message"), [("cuda", "finds no GPU"), ("gpu", "must be auto")])
def test_a_device_that_is_not_there_is_refused(monkeypatch, name, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("FEDSENSE_DEVICE", name)
    with pytest.raises(BadInputError, match=message):
        chosen_device()


@pytest.mark.parametrize(
    ("model", "first_layer"),
    [("mlp", 8 * 5), ("cnn", 4 * 5 * 2 * 5), ("lstm", 4 * 4 * 5 * (2 + 5 + 2))],
)
def test_work_is_counted_layer_by_layer(model, first_layer):
    assert multiply_adds(problem(model)) == first_layer + 5 * 3


def test_only_heavy_work_goes_to_a_gpu(listed_gpu, monkeypatch):
    listed_gpu("cpu:1")
    assert training_device(problem()) == measuring_device(problem(), 2000) == device.CPU
    assert measuring_device(problem(), MANY) == device.GPU
    monkeypatch.setenv("FEDSENSE_DEVICE", "cpu")
    assert measuring_device(problem(), MANY) == device.CPU


def test_a_gpu_that_fails_is_passed_over_unless_it_was_asked_for(listed_gpu, monkeypatch, caplog):
    listed_gpu("meta")
    assert measuring_device(problem(), MANY) == device.CPU
    assert "the GPU cannot be used" in caplog.text
    monkeypatch.setenv("FEDSENSE_DEVICE", "cuda")
    with pytest.raises(BadInputError, match="cannot be used"):
        chosen_device()


def test_aligned_copies_train_as_the_tensors_themselves_do():
    inputs, states, places = torch.arange(24.0).sin().view(4, 2, 3), [], []
    for wrap in (lambda module: module, aligned):
        torch.manual_seed(0)
        layers = torch.nn.Conv1d(2, 3, 1), torch.nn.BatchNorm1d(3)
        network = Network(torch.nn.Sequential(*layers))
        weights, seen = network.trainable(), set()
        layers[1].register_forward_pre_hook(
            lambda it, _, seen=seen: seen.update(
                each.data_ptr() % 16 for each in (it.weight, it.bias, it.running_var)
            )
        )
        wrap(network.module)(inputs).pow(3).sum().backward()
        states.append(torch.cat([weights.grad, network.flat("buffers")]))
        places.append(seen)

    assert places[0] != places[1] == {0}
    assert torch.equal(*states)
