"""The audit replays what participants claim, and the rule for stopping early."""

import pytest

from tests.auditor.coordinator import Coordinator, caught, small_draft
from tests.chain.world import changed


@pytest.fixture
def fair(world, store):
    coordinator = Coordinator(world, store, small_draft(trainer={"name": "q-fedavg"}))
    coordinator.play()
    return coordinator


def test_a_loss_that_its_author_never_claimed_is_found(fair):
    def favoured(cases):
        first = cases[0].measurement
        exact = first.exact | {"claim": first.exact["claim"] + 500}
        return [changed(cases[0], measurement=changed(first, exact=exact)), *cases[1:]]

    fair.settle(fair.judge(fair.collect(), cases=favoured))
    assert caught(fair.audit()) == {("measurements", 2)}


def test_a_deadline_that_the_times_do_not_give_is_found_without_the_key(world, store):
    coordinator = Coordinator(world, store, small_draft(trainer={"name": "fedfs"}))
    coordinator.play()
    report = coordinator.judge(coordinator.collect())
    decision = report.outcome.decision
    hurried = changed(decision, tallies=decision.tallies | {"claim": {"pace_ms": 1}})
    coordinator.settle(changed(report, outcome=changed(report.outcome, decision=hurried)))
    assert caught(coordinator.audit(full=False)) == {("verdicts", 2)}


@pytest.mark.parametrize(("last", "found"), [(True, set()), (False, {("settlement", 2)})])
def test_going_on_past_the_plateau_is_found(world, store, last, found):
    draft = small_draft(stopping={"patience": 1, "min_gain_percent": 100})
    coordinator = Coordinator(world, store, draft)
    coordinator.play()
    coordinator.settle(coordinator.judge(coordinator.collect()), last=last)
    assert caught(coordinator.audit(full=False)) == found
