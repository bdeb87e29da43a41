"""The bonus of rules version 2, which ignores what the reference's sampling error explains."""

from dataclasses import replace

import numpy as np
import pytest
from torch.nn.functional import one_hot

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.state import ServerState
from fedsense.rules.integers import ONE, to_millionths
from fedsense.rules.payout import PAYOUTS
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from tests.core.tasks import LearningTask, address, contributions, pay, run_on, settings

each_rule = pytest.mark.parametrize("rule", ["marginal", "shapley"])


def under_version_1(methods):
    return replace(methods, payout=PAYOUTS.at(1).build(methods.settings.payout.name))


def clusters(seed, classes, each=100):
    """Well-separated classes, one after the other, as in a file that is sorted by label."""
    labels = np.repeat(classes, each)
    windows = np.random.default_rng(seed).normal(size=(len(labels), 8)) + 3 * np.eye(8)[labels]
    readings = windows.reshape(-1, 2).astype(np.float32)
    return Examples(readings, np.arange(len(labels)) * 4, 4, labels.astype(str))


def test_worth_by_hand():
    rule = PAYOUTS.build("marginal", {"folds": 2})
    # The median is 1 and 2. The leads are -0.4, -0.2, 0, 0.2 and 0.5, with a spread of 0.3, and
    # their margins are 0, 0.3, 0, 0.3 and 0.3.
    by_fold = np.array([[0.6, 1.6], [0.7, 1.9], [1, 2], [1.3, 2.1], [1.4, 2.6]])
    worth = [to_millionths(each) for each in rule.beyond_error(by_fold)]
    assert worth == [-1333, 0, 0, 0, 667]
    assert rule.split(5000, worth) == pytest.approx([907, 1010, 1010, 1010, 1062], abs=1)


@each_rule
def test_equals_get_equal_pay_where_version_1_draws_lots(rule):
    task = LearningTask(payout={"name": rule}, defence={"name": "none"})
    for _ in range(5):
        task.advance([0] * 6)
    given = contributions(task.updates([0] * 6))
    assert len(set(pay(task.attempt(given)[0]))) == 1
    task.methods = under_version_1(task.methods)
    assert len(set(pay(task.attempt(given)[0]))) == 6


@each_rule
def test_the_only_holder_of_a_class_earns_the_most(rule):
    chosen = settings(payout={"name": rule}, defence={"name": "none"}, model={"hidden": [8]})
    draft = draft_task(chosen, clusters(100, range(8)), seed=1)
    methods, state = load_methods(draft.definition), ServerState(draft.model)
    reference = reference_evaluator(draft.definition, draft.reference)
    held = [range(7)] * 5 + [range(8)]
    learners = [
        Learner(draft.definition, clusters(at, it), address(at)) for at, it in enumerate(held)
    ]
    earned = np.zeros(6)
    for number in range(1, 9):
        updates = [each.update(state.model, number) for each in learners]
        decision, state = run_on(methods, contributions(updates), state, reference)
        earned += pay(decision)
    assert earned[5] > 1.1 * earned[:5].max()


def test_folds_keep_neighbours_together_and_share_each_class():
    draft = draft_task(settings(), clusters(1, [0, 1]), seed=1)
    reference = reference_evaluator(draft.definition, draft.reference)
    outputs = 100.0 * one_hot(reference.dataset.targets)
    outputs[:25] *= -1
    assert reference.fold_losses(outputs, 4) == pytest.approx([50, 0, 0, 0])


def test_rounding_moves_worth_less_than_an_audit_allows():
    rng, rule = np.random.default_rng(1), PAYOUTS.build("marginal")
    tolerance = LearningTask().methods.definition.tolerance
    # Leads from well within their margins to well beyond, so that some are on the line.
    by_fold = rng.normal(0, 0.002, (2000, 8)) + np.linspace(-0.005, 0.005, 2000)[:, None]
    here = rule.beyond_error(by_fold)
    there = rule.beyond_error(by_fold + rng.uniform(-30, 30, by_fold.shape) / ONE)
    assert any((one == 0) != (other == 0) for one, other in zip(here, there, strict=True))
    assert all(map(tolerance.allows, map(to_millionths, here), map(to_millionths, there)))
