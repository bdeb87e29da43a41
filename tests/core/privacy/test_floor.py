"""The floor on how many examples an update mixes, against each setting that might get round it."""

import numpy as np
import pytest

from fedsense.data.examples import Examples, concatenate
from fedsense.learner import Learner
from fedsense.privacy.floor import floor_of, shortfall
from fedsense.privacy.terms import floor_notes
from fedsense.task.draft import draft_task
from fedsense.training.local_trainer import LocalTrainer
from fedsense_benchmarks.privacy.inversion import correlations
from fedsense_benchmarks.privacy.inversion_attacks import divide_by_bias
from tests.core.tasks import address, readings, settings

COLUMNS = 60
DATA = {"features": [f"x{at}" for at in range(COLUMNS)], "target": "y"}
ONE_STEP = {"optimizer": "sgd", "lr": 0.1, "batch_size": 1, "steps": 1}


def rows(seed, count=200):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, COLUMNS)).astype(np.float32)
    return Examples(values, np.arange(count), 1, rng.choice(["a", "b"], count))


def drafted(**changes):
    return draft_task(settings(**{"data": DATA, "model": {"hidden": [32]}} | changes), rows(0), 1)


def exposed(learner, model):
    """How many of the learner's own inputs some unit's change gives away."""
    guesses = divide_by_bias(learner.network, learner.change(model, 1)["weights"], COLUMNS)
    inputs = learner.dataset.inputs(slice(len(learner.examples))).flatten(1).numpy()
    return int((correlations(inputs, guesses).max(axis=1) > 0.95).sum())


def batches_of(learner, model):
    """Of the training whose result is sent."""
    taken = []

    def listen(training):
        taken.clear()
        training.draw = (taken.append(batch.numpy()) or batch for batch in training.draw)

    learner.hooks.append(listen)
    learner.change(model, 1)
    return taken


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"trainer": {"name": "loadaboost"}, "train": ONE_STEP | {"steps": 64, "lr": 1e-4}},
        {"trainer": {"name": "fedfs"}, "train": ONE_STEP | {"steps": 500}},
        {"sharing": "head"},
        {"privacy": {"mode": "central"}},
        {"privacy": {"secure_aggregation": True}},
    ],
)
def test_a_round_mixes_the_floor_however_little_the_task_asks(changes):
    draft = drafted(**{"train": ONE_STEP} | changes)
    learner = Learner(draft.definition, rows(1), address(0))
    learner.has_time = lambda done: False
    assert len({*np.concatenate(batches_of(learner, draft.model))}) >= 64


def test_one_small_step_gives_its_input_away_only_without_the_floor():
    draft = drafted(train=ONE_STEP)
    learner = Learner(draft.definition, rows(1), address(0))
    assert exposed(LocalTrainer(learner.problem, rows(1), ()), draft.model) == 1
    assert exposed(learner, draft.model) == 0


def test_repeats_and_shared_examples_do_not_count():
    draft, own = drafted(train=ONE_STEP | {"batch_size": 100}), rows(1, 70)
    learner = Learner(draft.definition, concatenate([own, own.take([0] * 500)]), address(0))
    learner.share(rows(2, 1000))
    [batch] = batches_of(learner, draft.model)
    assert len({0, *batch[batch < 70]}) >= 64


def test_a_rate_at_which_one_step_outweighs_the_rest_gets_large_batches():
    gentle, steep = (drafted(train=ONE_STEP | {"steps": 200, "lr": lr}) for lr in (1e-3, 0.5))
    sizes = [
        {len(it) for it in batches_of(Learner(each.definition, rows(1), address(0)), each.model)}
        for each in (gentle, steep)
    ]
    assert sizes == [{1}, {64}]


def test_a_unit_that_one_example_excites_is_withheld():
    draft = drafted(train=ONE_STEP | {"batch_size": 200})
    learner = Learner(draft.definition, rows(1), address(0))
    weights = draft.model.floats["weights"].copy()
    weights[learner.network.layers()[0].bias] = -1.5
    model = draft.model.from_floats({"weights": weights})
    assert exposed(LocalTrainer(learner.problem, rows(1), ()), model) > 3
    assert exposed(learner, model) == 0


def test_training_that_mixes_enough_is_left_as_it_is():
    draft = drafted()
    learner = Learner(draft.definition, rows(1, 1000), address(0))
    held = learner.change(draft.model, 1)["weights"]
    learner.floor_training = None
    assert (held == learner.change(draft.model, 1)["weights"]).all()
    assert held.any()


def test_a_wider_model_needs_more_examples_and_its_operator_is_told():
    wide = drafted(model={"hidden": [100, 200]}, train=ONE_STEP).definition
    assert "must mix 600" in shortfall(wide, rows(1, 599))
    assert shortfall(wide, rows(1, 600)) is None
    assert ["600" in each for each in floor_notes(wide)] == [True, True]
    assert floor_of(drafted(model={"hidden": [1000]}, sharing="head").definition).examples == 66


def test_windows_that_overlap_or_fill_gaps_count_for_the_readings_in_them():
    data = {"features": ["a", "b"], "target": "y", "window": 50}
    series = readings(0, 1000).readings

    def windows(values):
        count = len(values) - 49
        return Examples(values, np.arange(count), 50, np.resize(["a", "b"], count))

    definition = draft_task(settings(data=data), windows(series), 1).definition
    assert shortfall(definition, windows(series[:400])) is None
    assert "399 different readings" in shortfall(definition, windows(series[:399]))
    assert "20 different readings" in shortfall(definition, windows(series[:20].repeat(100, 0)))


def test_few_values_count_each_time_they_come_back_but_not_while_they_last():
    def switch(states):
        at = np.arange(len(states))
        values = np.repeat(states[:, None], COLUMNS, axis=1).astype(np.float32)
        return Examples(values, at, 1, np.resize(["a", "b"], len(at)), at.astype("datetime64[s]"))

    definition = drafted().definition
    assert shortfall(definition, switch(np.arange(64) % 2)) is None
    assert "63 different" in shortfall(definition, switch(np.arange(63).repeat(50) % 2))


def test_new_examples_wait_until_they_meet_the_floor_among_themselves():
    draft, grown = drafted(), rows(1, 300)
    learner = Learner(draft.definition, grown.take(slice(200)), address(0))
    counts = []
    for size in (201, 263, 264, 265):
        learner.take_up(grown.take(slice(size)))
        counts.append(learner.rows)
    assert counts == [200, 200, 264, 264]


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_local_noise_hides_a_lone_example_at_any_epsilon():
    privacy = {"mode": "local", "epsilon": 100, "delta": 1e-3}
    draft = drafted(rounds=1, train=ONE_STEP, privacy=privacy)
    learner = Learner(draft.definition, rows(1, 1), address(0), counted=1)
    assert floor_of(draft.definition) is None
    # One example's gradient is at most 1 long, and the rate is 0.1.
    assert learner.change(draft.model, 1)["weights"].std() > 0.09
