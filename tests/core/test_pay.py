from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.learner import Learner
from fedsense.round.select import LINKS
from fedsense.round.state import ServerState
from fedsense.rules.integers import CEILING, ONE
from fedsense.rules.payout import PAYOUTS
from tests.core.tasks import LearningTask, address, contributions, pay, readings, run_on, update

RULES = ["equal", "marginal", "shapley"]
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
worths = st.lists(
    st.one_of(st.integers(-1000, 1000), st.integers(-CEILING, CEILING)), min_size=1, max_size=30
)


@pytest.fixture(scope="module", params=RULES)
def round_of_five(request):
    task = LearningTask(payout={"name": request.param}, defence={"name": "none"})
    updates = task.updates([0, 0, 0, 0, 0.4])
    return task, updates, pay(task.attempt(contributions(updates))[0])


def test_the_bonus_by_hand():
    # The spread is 1.5 x 1,000, so the claims are 0, 5/6, 1, 7/6 and 2.
    paid = PAYOUTS.build("marginal").split(1000, [-9000, -1000, 0, 1000, 9000])
    assert paid == pytest.approx([140, 190, 200, 210, 260], abs=1)


@pytest.mark.parametrize("rule", ["marginal", "shapley"])
@seeded
@given(st.integers(1, 10**10), worths)
def test_pay_stays_within_the_reward_and_rises_with_worth(rule, reward, worth):
    paid, equal = PAYOUTS.build(rule).split(reward, sorted(worth)), reward / len(worth)
    assert sum(paid) <= reward
    assert paid == sorted(paid)
    assert max(0, 0.7 * equal - 1) <= paid[0] <= paid[-1] <= 1.3 * equal + 1


@settings(seeded, max_examples=15)
@given(st.lists(st.integers(1, 2**32 - 1), min_size=5, max_size=5))
def test_no_claim_of_rows_changes_pay(round_of_five, rows):
    task, updates, paid = round_of_five
    assert pay(task.attempt(contributions(updates, rows))[0]) == paid


def test_inflating_the_longest_update_does_not_change_pay(round_of_five):
    task, updates, paid = round_of_five
    longest = np.argmax([np.linalg.norm(each.floats()["weights"]) for each in updates])
    values, exponent = updates[longest].sections["weights"]
    inflated = [*updates[:longest], update(values, exponent + 2), *updates[longest + 1 :]]
    assert pay(task.attempt(contributions(inflated))[0]) == paid


def test_a_past_of_missed_rounds_does_not_change_pay(round_of_five):
    task, updates, paid = round_of_five
    missed = ServerState(task.state.model, {LINKS: {address(0): ONE // 2}})
    assert pay(run_on(task.methods, contributions(updates), missed, task.reference)[0]) == paid


@pytest.mark.parametrize("rule", ["marginal", "shapley"])
def test_noisy_labels_earn_the_least(rule):
    task = LearningTask(payout={"name": rule}, defence={"name": "none"})
    paid = pay(task.advance([0, 0, 0.4, 0, 0]))
    assert paid[2] < 0.9 * min(paid[:2] + paid[3:])


@pytest.mark.parametrize("rule", ["marginal", "shapley"])
def test_version_1s_worth_is_the_textbook_figure_for_three(rule):
    task = LearningTask(payout={"name": rule}, defence={"name": "none"})
    task.methods = replace(task.methods, payout=PAYOUTS.at(1).build(rule))
    updates = task.updates([0, 0.2, 0.4])
    rows = np.stack([each.floats()["weights"] for each in updates])
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    rows *= np.median(norms) / norms

    def loss(members):
        change = rows[list(members)].mean(axis=0) if members else 0
        return task.reference.loss({"weights": task.state.model.floats["weights"] + change})

    def worth(who):
        orders = [order for order in permutations(range(3)) if rule == "shapley" or order[2] == who]
        before = [order[: order.index(who)] for order in orders]
        return 3 * np.mean([loss(others) - loss((*others, who)) for others in before])

    verdicts = task.attempt(contributions(updates))[0].verdicts
    assert [each.worth / ONE for each in verdicts] == pytest.approx(
        [worth(who) for who in range(3)], abs=1e-4
    )


def test_someone_offline_half_the_time_is_paid_like_its_twin():
    task, earned = LearningTask(defence={"name": "none"}), []
    definition = task.methods.definition
    # The first and the last hold the same readings, and the last comes to even rounds only.
    learners = [Learner(definition, readings(at % 7), address(at)) for at in range(8)]
    for number in range(20):
        updates = [each.update(task.state.model, number) for each in learners[: 8 - number % 2]]
        decision, task.state = task.attempt(contributions(updates))
        earned.append(pay(decision))
    attended = np.sum(earned[::2], axis=0)
    assert attended[7] >= 0.95 * attended[0]
