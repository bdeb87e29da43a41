import numpy as np
import pytest
import torch
from torch import nn

from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.privacy.gradients import ClippedGradients, check_model
from fedsense.privacy.local import Plan
from fedsense.task.draft import draft_task
from fedsense.training.problem import Problem
from tests.core.tasks import LearningTask, address, readings, settings

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

LOCAL = {"mode": "local", "epsilon": 8}


def drafted(**changes):
    return draft_task(settings(**{"privacy": LOCAL} | changes), readings(1000), seed=1)


@pytest.mark.parametrize("model", ["mlp", "cnn", "lstm", "gru"])
def test_each_example_counts_up_to_the_bound(model):
    definition = drafted(model={"type": model, "hidden": [5, 4]}).definition
    problem = Problem(definition.settings, definition.data_schema)
    network, dataset = problem.network(), problem.kind.dataset(readings(0, 12))
    gradient, inputs, targets = network.trainable().grad, dataset.inputs(), dataset.targets
    alone = []
    for at in range(12):
        problem.kind.losses(network.run(inputs[at : at + 1]), targets[at : at + 1]).backward()
        alone.append(gradient.clone())
        gradient.zero_()
    bound = float(torch.stack(alone).norm(dim=1).median())
    expected = sum(each * min(1, bound / each.norm()) for each in alone)

    wild = torch.cat([inputs, torch.full_like(inputs[:1], torch.nan)])
    clipped = ClippedGradients(network.module, problem.kind.losses, bound)
    clipped.add(wild, torch.cat([targets, targets[:1]]))
    assert torch.allclose(gradient, expected, atol=1e-4)


def test_a_step_carries_the_noise_that_was_accounted_for():
    train = {"optimizer": "sgd", "lr": 1, "steps": 1, "batch_size": 64}
    draft = drafted(train=train, privacy=LOCAL | {"clip": 0.5}, model={"hidden": [2000]})
    learners = [Learner(draft.definition, readings(0), address(0), counted=170) for _ in range(2)]
    one, other = (each.change(draft.model, 1)["weights"] for each in learners)
    deviation = Plan(draft.definition.settings, 170).noise * 0.5 / 64
    assert one.std() == pytest.approx(deviation, rel=0.03)
    # Neither the task's seed nor the address gives the noise away.
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.05
    assert learners[0].rows == 170


def test_after_a_void_round_the_same_change_is_sent_again():
    draft = drafted(train={"steps": 2})
    learner = Learner(draft.definition, readings(0), address(0), counted=200)
    first, again = (learner.change(draft.model, number)["weights"] for number in (1, 2))
    assert np.array_equal(first, again)


def test_training_that_diverges_is_sent_and_so_paid_for():
    unstable = {"optimizer": "sgd", "lr": 10, "steps": 60}
    draft = drafted(train=unstable, trainer={"name": "fedprox", "mu": 1})
    learner = Learner(draft.definition, readings(0), address(0), counted=100)
    assert not learner.update(draft.model, 1).sections["weights"].values.any()


@pytest.mark.parametrize("changes", [{}, {"sharing": "head"}])
def test_a_private_task_still_learns(changes):
    wide = {"model": {"hidden": [64]}, "train": {"lr": 0.02, "steps": 30}}
    task = LearningTask(privacy=LOCAL, rounds=1, defence={"name": "none"}, **wide | changes)
    definition = task.methods.definition
    learner = Learner(definition, readings(0, 4000), address(0), counted=4000)
    before = task.reference.loss(task.state.model.floats)
    learner.change(task.state.model, 1)
    assert task.reference.loss(learner.network.floats()) < 0.85 * before


class Centred(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs - inputs.mean(dim=0))


class BatchMixing(nn.Module):
    def forward(self, inputs):
        return inputs - inputs.mean(dim=0)


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (nn.BatchNorm1d(8), "batch norm"),
        (nn.BatchNorm1d(8, affine=False, track_running_stats=False), "batch norm"),
        (BatchMixing(), "mixes the examples"),
        (Centred(8, 8), "mixes the examples"),
    ],
)
def test_a_model_that_cannot_be_private_is_refused(layer, reason):
    with pytest.raises(BadInputError, match=reason):
        check_model(nn.Sequential(nn.Flatten(), layer, nn.Linear(8, 2)), (4, 2))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"privacy": {"epsilon": 3}}, "protects nobody"),
        ({"privacy": LOCAL | {"clipping": "adaptive"}}, "central"),
        ({"trainer": {"name": "q-fedavg"}}, "q-fedavg trainer reveals .* without noise"),
        ({"trainer": {"name": "fedfs"}}, "fedfs trainer reveals .* without noise"),
        ({"selection": {"name": "fedcs"}}, "fedcs selection needs training times"),
        ({"payout": {"energy_cap": 1}}, "energy allowance"),
        ({"payout": {"name": "menu"}}, "menu payout needs training times"),
        ({"privacy": LOCAL | {"unit": "day"}}, "needs data.step"),
        ({"privacy": {"unit": "day"}}, "protects nobody"),
        ({"rounds": 1000, "train": {"steps": 5000}}, "up to 1,000,000"),
    ],
)
def test_settings_that_cannot_hold_are_refused(changes, reason):
    with pytest.raises(BadInputError, match=reason):
        drafted(**changes)
