import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs
from fedsense.rules.participation import Participation, Timing
from fedsense.training.evaluator import Evaluator
from fedsense.wire.update import Section, Update
from tests.core.tasks import LearningTask, address, contributions, pay, readings, reasons

WHOLE_BATCHES = {"optimizer": "sgd", "lr": 0.1, "steps": 30, "batch_size": 1000}


def task_with(name, **changes):
    options = changes.pop("options", {})
    return LearningTask(trainer={"name": name, **options}, **changes)


def learners(task, holdings):
    return [Learner(task.methods.definition, own, address(at)) for at, own in enumerate(holdings)]


def advance(task, clients, number):
    updates = [learner.update(task.state.model, number) for learner in clients]
    decision, task.state = task.attempt(contributions(updates))
    return decision


def claiming(update, figure):
    return Update(dict(update.sections) | {"claim": Section(np.array([figure], np.int16), 0)})


def claims(decision):
    return [verdict.measurement.exact["claim"] for verdict in decision.verdicts]


def shares(decision):
    return [
        (it.weights["weights"] >> it.measurement.exponents["weights"]) / 2**22
        for it in decision.verdicts
    ]


def unlike_holdings():
    """They disagree on the labels, and their readings differ in spread."""
    calm, wild = readings(0, flipped=0.1), readings(1, flipped=0.7)
    return [calm, replace(wild, readings=wild.readings * 3), readings(2, flipped=0.2)]


def gradient(task, learner, weights):
    learner.network.load({"weights": weights})
    flat, data = learner.network.trainable(), learner.dataset
    task.reference.kind.losses(learner.network.run(data.inputs()), data.targets).mean().backward()
    return flat.grad.numpy().copy()


def test_fedprox_settles_where_its_pull_balances_the_gradient():
    moved = {}
    for mu in (0, 2):
        task = task_with("fedprox", options={"mu": mu}, train=WHOLE_BATCHES | {"steps": 100})
        [learner] = learners(task, [readings(0)])
        moved[mu] = learner.change(task.state.model, 1)["weights"]
    end = task.state.model.floats["weights"] + moved[2]
    assert np.linalg.norm(moved[2]) < np.linalg.norm(moved[0]) / 10
    assert gradient(task, learner, end) == pytest.approx(-2 * moved[2], abs=3e-3)


def test_scaffold_takes_the_published_steps_when_everyone_takes_part():
    task = task_with("scaffold", train=WHOLE_BATCHES | {"steps": 5}, defence={"name": "none"})
    clients, spare = learners(task, unlike_holdings()), learners(task, unlike_holdings())
    x = task.state.model.floats["weights"].copy()
    c, own = np.zeros_like(x), np.zeros((3, len(x)), np.float32)
    for number in range(1, 5):
        advance(task, clients, number)
        ends = np.tile(x, (3, 1))
        for y, c_i, learner in zip(ends, own, spare, strict=True):
            for _ in range(5):
                y -= 0.1 * (gradient(task, learner, y) - c_i + c)
        own = own - c + (x - ends) / (5 * 0.1)
        x, c = ends.mean(axis=0), own.mean(axis=0)
    assert task.state.model.floats["weights"] == pytest.approx(x, abs=1e-4)


def test_scaffold_reaches_the_pooled_optimum_that_fedavg_drifts_from():
    left = {}
    for name in ("fedavg", "scaffold"):
        task = task_with(name, model={"hidden": []}, train=WHOLE_BATCHES, defence={"name": "none"})
        clients = learners(task, unlike_holdings())
        for number in range(1, 21):
            advance(task, clients, number)
        end = task.state.model.floats["weights"]
        left[name] = np.linalg.norm(np.mean([gradient(task, it, end) for it in clients], axis=0))
    assert left["scaffold"] < left["fedavg"] / 20


def test_q_fedavg_serves_the_worst_off_better():
    rare = readings(9)
    rare = replace(rare, readings=np.ascontiguousarray(rare.readings[:, ::-1]))
    worst = {}
    for name in ("fedavg", "q-fedavg"):
        task = task_with(name, model={"hidden": []}, defence={"name": "none"})
        clients = learners(task, [readings(0), readings(1), readings(2), rare])
        for number in range(1, 9):
            advance(task, clients, number)
        worst[name] = Evaluator(task.reference.problem, rare).loss(task.state.model.floats)
    assert worst["q-fedavg"] < 0.85 * worst["fedavg"]


@pytest.mark.parametrize(
    ("name", "usual", "lie", "most"),
    [
        ("q-fedavg", 0, 16_000, 2 / 6),
        ("loadaboost", 0, 16_000, 1 / 5),
        ("fedfs", 1000, 1000, 1 / 5),
    ],
)
def test_a_claim_buys_no_pay_and_only_so_much_weight(name, usual, lie, most):
    task = task_with(name, defence={"name": "none"})
    honest = [claiming(update, usual) for update in task.updates([0] * 5)]
    fair, lying, impossible = (
        task.attempt(contributions([claiming(honest[0], figure), *honest[1:]]))
        for figure in (usual - 500, lie, lie + 1)
    )
    assert pay(lying[0]) == pay(fair[0])
    assert shares(lying[0])[0] == pytest.approx(most, abs=1e-5)
    assert lying[1].model.sections["claim"].tolist() == [usual]
    assert reasons(impossible[0]) == ["out-of-range"] + ["accepted"] * 4


def test_loadaboost_works_longer_only_where_the_loss_is_above_the_last_median():
    task = task_with("loadaboost", train={"lr": 0.02, "steps": 8}, defence={"name": "none"})
    clients = learners(task, [readings(at, flipped=0.4 * (at == 0)) for at in range(5)])
    first = advance(task, clients, 1)
    assert task.state.model.sections["claim"].tolist() == [sorted(claims(first))[2]]
    assert claims(advance(task, clients, 2))[0] > task.state.model.sections["claim"][0]
    steps = [[] for _ in clients]
    for learner, heard in zip(clients, steps, strict=True):
        learner.on_step = heard.append
    advance(task, clients, 3)
    assert [*map(len, steps)] == [12, 4, 4, 4, 4]


def test_fedfs_sends_what_is_done_and_that_counts_for_less():
    task = task_with("fedfs", defence={"name": "none"})
    clients = learners(task, [readings(at) for at in range(3)])
    clients[0].has_time = lambda done: done < 0.4
    clients[1].has_time = lambda done: False
    decision = advance(task, clients, 1)
    assert claims(decision) == [400, 100, 1000]
    assert shares(decision) == pytest.approx([4 / 15, 1 / 15, 10 / 15], abs=1e-5)


def test_fedfs_sets_every_other_deadline_by_the_time_that_most_need():
    task = task_with("fedfs", deadline=100, defence={"name": "none"})
    works, seconds = [1000, 1000, 1000, 1000, 500, 1], [2, 3, 4, 5, 4, 99]
    given = contributions([*map(claiming, task.updates([0] * 6), works)])
    timings = {it.name: Timing(train_ms=1000 * s) for it, s in zip(given, seconds, strict=True)}
    inputs = RoundInputs(Participation(1, timings, selected=[*timings]), given, task.reference)
    public_state = run_round(task.methods, task.state, inputs).state.public
    # Eight seconds for all of the work, in four fifths of the round. One liar moves nothing.
    assert [task.methods.deadline(number, public_state) for number in (2, 3, 4)] == [10, 100, 10]
    assert task.methods.deadline(2, {}) == 100


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"defence": {"name": "median"}}, "needs a weighted mean of the updates, and the median"),
        ({"privacy": {"mode": "central"}}, "epsilon|privacy"),
        ({"privacy": {"secure_aggregation": True}}, "secure.aggregation"),
    ],
)
def test_a_claim_is_refused_where_it_cannot_work(changes, message):
    with pytest.raises(BadInputError, match=message):
        task_with("q-fedavg", **changes)


@pytest.mark.parametrize("name", ["fedprox", "scaffold"])
def test_a_learner_lets_go_of_each_rounds_model_without_the_collector(name):
    task = task_with(name, train=WHOLE_BATCHES)
    [learner], base = learners(task, [readings(1)]), replace(task.state.model)
    held = weakref.ref(base)
    gc.disable()
    try:
        learner.update(base, 1)
        del base
        assert held() is None
    finally:
        gc.enable()
