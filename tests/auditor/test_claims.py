"""The audit replays what participants claim, and the rule for stopping early."""

import pytest

from fedsense.api import DisputeStage
from fedsense.wire.layout import chunks
from fedsense_auditor.disputes import advance_sum_challenge, sign_sum_challenge
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import answer_sum
from fedsense_chain.events import SumChallenged
from tests.auditor.coordinator import Coordinator, caught, small_draft
from tests.chain.world import changed, one_unit_off, refused


@pytest.fixture
def fair(world, store):
    coordinator = Coordinator(world, store, small_draft(trainer={"name": "q-fedavg"}))
    coordinator.run_round()
    return coordinator


def test_a_loss_that_its_author_never_claimed_is_found(fair):
    def favoured(updates):
        first = updates[0].measurement
        exact = first.exact | {"claim": first.exact["claim"] + 500}
        return [changed(updates[0], measurement=changed(first, exact=exact)), *updates[1:]]

    fair.settle(fair.judge(fair.collect(), figures=favoured))
    assert caught(fair.audit()) == {("measurements", 2)}


def test_a_deadline_that_the_times_do_not_give_is_found_without_the_key(world, store):
    coordinator = Coordinator(world, store, small_draft(trainer={"name": "fedfs"}))
    coordinator.run_round()
    report = coordinator.judge(coordinator.collect())
    decision = report.outcome.decision
    hurried = changed(decision, tallies=decision.tallies | {"claim": {"pace_ms": 1}})
    coordinator.settle(changed(report, outcome=changed(report.outcome, decision=hurried)))
    assert caught(coordinator.audit(full=False)) == {("verdicts", 2)}


@pytest.mark.parametrize(("last", "found"), [(True, set()), (False, {("settlement", 2)})])
def test_going_on_past_the_plateau_is_found(world, store, last, found):
    draft = small_draft(stopping={"patience": 1, "min_gain_percent": 100})
    coordinator = Coordinator(world, store, draft)
    coordinator.run_round()
    coordinator.settle(coordinator.judge(coordinator.collect()), last=last)
    assert caught(coordinator.audit(full=False)) == found


@pytest.mark.parametrize("section", ["backbone_weights", "claim"])
def test_the_contract_decides_a_changed_backbone_or_a_false_median(world, store, section):
    c = Coordinator(world, store, small_draft(trainer={"name": "loadaboost"}, sharing="head"))
    own = c.name_auditor()
    world.relayer.mint(own.auditor.address, c.terms.reward)
    c.run_round()
    report = c.judge(c.collect())
    c.settle(c.with_model(report, one_unit_off(c.after.model, section, 0)))
    right, wrong = (read_sum(c.ledger, c.store, c.task, number, c.key) for number in (1, 2))
    [chunk] = wrong.wrong_chunks()
    assert chunks(c.spec.sizes)[chunk].section == section
    for number in (1, 2):
        signed = sign_sum_challenge(c.ledger, own.signer, task=c.task, round=number, chunk=chunk)
        assert advance_sum_challenge(world.stranger, signed).stage == DisputeStage.WAITING
    first, second = c.ledger.events(SumChallenged, task=c.task)
    answer_sum(world.relayer, first, right.old, right.new, right.update_of)
    with refused("SumsWrong"):
        answer_sum(world.relayer, second, wrong.old, wrong.new, wrong.update_of)
