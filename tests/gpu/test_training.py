"""A participant's work on a GPU."""

import numpy as np
import pytest
import torch

from fedsense.learner import Learner
from fedsense.topologies.forks.client import ClusterChoice
from fedsense.training.personal import personalise
from fedsense.wire.layout import WEIGHTS
from tests.core.tasks import LearningTask, address, readings
from tests.gpu.scenarios import fleet_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")

MODELS = ["mlp", "cnn", "lstm", "gru"]


@pytest.fixture(autouse=True)
def _on_gpu(monkeypatch):
    monkeypatch.setenv("FEDSENSE_DEVICE", "cuda")


@pytest.mark.parametrize("model", MODELS)
def test_it_learns_and_fine_tunes(model):
    task = LearningTask(model={"type": model, "hidden": [8]})
    first = task.state.model
    for _ in range(4):
        task.advance([0] * 3)

    assert task.reference.network.flat(WEIGHTS).device.type == "cuda"
    assert task.accuracy() > 0.9
    assert personalise(task.reference.problem, first, readings(7, 2000), {}).gain.tuned > 0.85


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "momentum"])
@pytest.mark.parametrize("model", MODELS)
def test_it_takes_the_steps_that_a_cpu_takes(monkeypatch, model, optimizer):
    # Odd widths leave tensors at odd places in memory.
    task = LearningTask(
        model={"type": model, "hidden": [7, 33]}, train={"optimizer": optimizer, "steps": 5}
    )
    changes = []
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("FEDSENSE_DEVICE", device)
        learner = Learner(task.methods.definition, readings(0), address(0))
        changes.append(learner.change(task.state.model, 1)[WEIGHTS])
    assert np.linalg.norm(changes[0] - changes[1]) < np.linalg.norm(changes[1]) / 100


@pytest.mark.parametrize(
    "name", ["scenes", "scenes-bfloat16", "mnist-cnn", "motion", "model-lstm", "model-gru"]
)
def test_training_again_gives_the_same_change(name, tmp_path):
    fleet = fleet_of(name, tmp_path)
    draft, site = fleet.draft, fleet.active[0]
    first, second = (
        Learner(draft.definition, site.train, site.address).change(draft.model, 1) for _ in range(2)
    )
    assert all(np.array_equal(first[section], second[section]) for section in first)


def test_a_recurrent_model_can_be_held_to_its_group():
    task = LearningTask(model={"type": "lstm"})
    learner, model = Learner(task.methods.definition, readings(0), address(0)), task.state.model
    free = learner.change(model, 1)[WEIGHTS]
    ClusterChoice(learner, consolidation=1e6)._anchor = model
    assert np.linalg.norm(learner.change(model, 1)[WEIGHTS]) < np.linalg.norm(free)
