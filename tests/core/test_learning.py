import numpy as np
import pytest
import torch

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.state import ServerState
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.training.optimizers import OPTIMIZERS
from tests.core.tasks import LearningTask, address, contributions, readings, run_on, settings

MODELS = ["mlp", "cnn", "lstm", "gru"]


def waves(seed):
    wave = np.sin(np.arange(204) * 0.9 + seed).astype(np.float32)
    starts = np.arange(200)
    targets = np.stack([wave[starts + 3], wave[starts + 4]], axis=1)
    return Examples(np.stack([wave, -wave], axis=1), starts, 4, targets)


@pytest.mark.parametrize("model", MODELS)
def test_each_model_learns_to_classify(model):
    task = LearningTask(model={"type": model, "hidden": [8]})
    assert task.accuracy() < 0.75
    for _ in range(4):
        task.advance([0] * 3)
    assert task.accuracy() > 0.9


@pytest.mark.parametrize("model", MODELS)
def test_each_model_learns_to_beat_persistence(model):
    chosen = {"model": {"type": model, "hidden": [8]}, "train": {"lr": 0.02, "steps": 20}}
    draft = draft_task(settings(kind="forecast", defence={"name": "none"}, **chosen), waves(9), 1)
    reference, state = (
        reference_evaluator(draft.definition, draft.reference),
        ServerState(draft.model),
    )
    learners = [Learner(draft.definition, waves(at), address(at)) for at in range(2)]
    for number in range(3):
        given = contributions([learner.update(state.model, number) for learner in learners])
        _, state = run_on(load_methods(draft.definition), given, state, reference)
    assert reference.score(state.model.floats) < 0.1 * reference.baseline()


def test_training_repeats_exactly_and_differs_between_rounds():
    task = LearningTask()
    learner = Learner(task.methods.definition, readings(0), address(0))
    first, second, again = (learner.change(task.state.model, n)["weights"] for n in (1, 2, 1))
    assert first.tolist() == again.tolist() != second.tolist()


def test_what_rounding_loses_is_sent_later():
    task = LearningTask()
    learner = Learner(task.methods.definition, readings(0), address(0))
    change = {"weights": np.full_like(task.state.model.floats["weights"], 0.4 / 2**22)}
    sent = [learner.encode(change).sections["weights"].values[0] for _ in range(5)]
    assert sent == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(("name", "peer"), [("adam", torch.optim.Adam), ("sgd", torch.optim.SGD)])
def test_optimisers_step_as_torchs_own_do(name, peer):
    ours, theirs, gradient = torch.ones(50), torch.ones(50), torch.zeros(50)
    theirs.grad = gradient
    step, optimizer = OPTIMIZERS[name](ours, gradient, 0.1), peer([theirs], lr=0.1)
    for number in range(5):
        gradient.copy_(torch.arange(50).add(number).sin())
        step()
        optimizer.step()
    torch.testing.assert_close(ours, theirs)
