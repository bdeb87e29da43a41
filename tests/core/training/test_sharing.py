import numpy as np
import pytest
from torch import nn

from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.models import MODELS
from fedsense.models.heads import head_of
from fedsense.models.network import Network
from fedsense.wire.update import Section, Update
from tests.core.tasks import VERSION_1, LearningTask, address, contributions, readings, reasons

BACKBONE, OWN = "backbone_weights", "train-all-share-head"


@pytest.mark.parametrize("model", ["mlp", "cnn", "lstm", "gru"])
@pytest.mark.parametrize("sharing", ["head", "train-all-share-head"])
def test_rounds_change_the_head_alone(model, sharing):
    task = LearningTask(sharing=sharing, model={"type": model, "hidden": [8]})
    first, loss = task.state.model, task.reference.loss(task.state.model.floats)
    assert first.sizes["weights"] == 8 * 2 + 2
    assert set(reasons(task.advance([0] * 3))) == {"accepted"}
    assert np.array_equal(task.state.model.sections[BACKBONE], first.sections[BACKBONE])
    assert task.reference.loss(task.state.model.floats) < loss


@pytest.mark.parametrize(("sharing", "moves"), [("head", False), ("train-all-share-head", True)])
def test_a_trained_backbone_stays_at_home_for_the_next_round(sharing, moves):
    task = LearningTask(sharing=sharing)
    base, learner = task.state.model, Learner(task.methods.definition, readings(0), address(0))
    first = learner.change(base, 1)
    assert not first[BACKBONE].any()
    assert (learner.network.floats()[BACKBONE] != base.floats[BACKBONE]).any() == moves
    assert np.array_equal(learner.change(base, 1)["weights"], first["weights"])
    newcomer = Learner(task.methods.definition, readings(0), address(0))
    differ = learner.change(base, 2)["weights"] != newcomer.change(base, 2)["weights"]
    assert differ.any() == moves


def test_an_update_that_touches_the_backbone_is_refused():
    task = LearningTask(sharing="head")
    updates = task.updates([0] * 3)
    ones = Section(np.ones(task.state.model.sizes[BACKBONE], np.int16), 0)
    updates[0] = Update(dict(updates[0].sections) | {BACKBONE: ones})
    assert reasons(task.attempt(contributions(updates))[0])[0] == "out-of-range"


@pytest.mark.parametrize(
    ("sharing", "passed", "reason"),
    [("all", 2, "backwards"), (OWN, 0, "backwards"), (OWN, 2, "accepted"), ("head", 2, "accepted")],
)
def test_in_version_1_a_proven_head_may_turn_back_and_loses_weight(sharing, passed, reason):
    task = LearningTask(defence=VERSION_1, sharing=sharing, train={"lr": 0.001, "steps": 10})
    for _ in range(passed):
        task.advance([0] * 8)
    updates = task.updates([0] * 8)
    values, exponent = updates[0].sections["weights"]
    updates[0] = Update(dict(updates[0].sections) | {"weights": Section(-values, exponent)})
    turned, usual = task.attempt(contributions(updates))[0].verdicts[:2]
    assert turned.reason == reason
    assert turned.weights["weights"] < usual.weights["weights"] / 5


def test_a_frozen_backbone_keeps_its_running_statistics():
    module = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 3), nn.BatchNorm1d(3))

    class TwoLayers:
        def head(self, module):
            return ["2", "3"]

    network = Network(module, head=head_of(TwoLayers(), module), frozen=True)
    before = network.floats()
    network.train()
    network.run(module[0].weight.detach().clone())
    moved = {name for name, now in network.floats().items() if (now != before[name]).any()}
    assert moved == {"buffers", "counters"}


def test_a_head_without_parameters_is_refused():
    class Headless(MODELS.member("mlp")):
        def head(self, module):
            return ["nothing"]

    with pytest.raises(BadInputError, match="no parameters"):
        head_of(Headless(), nn.Sequential(nn.Linear(1, 1)))


def test_hooks_change_training_and_each_step_is_reported():
    task = LearningTask()
    learner, heard = Learner(task.methods.definition, readings(0), address(0)), []

    def two_fixed_steps(training):
        training.steps, training.backward = 2, lambda batch: training.gradient.add_(1)
        training.penalties.append(lambda: training.gradient.mul_(3))
        training.step = lambda: training.weights.sub_(training.gradient)

    learner.hooks.append(two_fixed_steps)
    learner.on_step = heard.append
    assert learner.change(task.state.model, 1)["weights"] == pytest.approx(-6)
    assert heard == [0, 0.5]
