"""What an audit and the contract make of a task with central privacy."""

import pytest

from fedsense.privacy.dp_aggregator import DPAggregator
from fedsense.rules.participation import Timing
from fedsense_auditor import Check
from fedsense_chain.disputes import challenge_sum
from fedsense_chain.errors import RevertError
from tests.auditor.coordinator import Coordinator, caught, small_draft
from tests.chain.world import changed

CENTRAL = {"mode": "central", "clipping": "adaptive", "clip": 0.1}


@pytest.fixture
def private(world, store):
    coordinator = Coordinator(world, store, small_draft(privacy=CENTRAL))
    coordinator.timing = Timing()
    coordinator.run_round()
    return coordinator


def test_the_key_replays_the_noise_and_the_audit_says_what_it_cannot_check(private):
    private.run_round()
    result = private.audit()
    assert result.ok
    assert any("Epsilon does not hold against them" in each for each in result.not_checked)


def test_no_auditor_can_challenge_a_noisy_sum(private):
    auditor = private.name_auditor().signer
    with pytest.raises(RevertError) as refusal:
        challenge_sum(private.world.relayer, auditor, task=private.task, round=1, chunk=0)
    assert refusal.value.name == "SumsNothingToChallenge"


def test_a_model_without_its_noise_is_caught_with_the_key(private, monkeypatch):
    def without_noise(aggregator, terms):
        return aggregator.clipped_sum([term.update for term in terms])

    with monkeypatch.context() as patch:
        patch.setattr(DPAggregator, "sum", without_noise)
        private.run_round()
    assert private.audit(full=False).ok
    assert caught(private.audit()) == {(Check.AGGREGATE.label, 2)}


def test_a_false_count_is_caught_with_the_key(private, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(DPAggregator, "count_within", lambda aggregator, updates: 10**6)
        private.run_round()
    assert caught(private.audit()) == {(Check.MEASUREMENTS.label, 2)}


def test_a_published_measurement_is_caught_by_anyone(private):
    report = private.judge(private.collect())
    first, *rest = report.outcome.decision.verdicts
    told = changed(first.measurement, exact=first.measurement.exact | {"norm": 5})
    decision = changed(report.outcome.decision, verdicts=(changed(first, measurement=told), *rest))
    private.settle(changed(report, outcome=changed(report.outcome, decision=decision)))
    assert caught(private.audit(full=False)) == {(Check.VERDICTS.label, 2)}


def test_a_published_training_time_is_caught_by_anyone(private):
    private.timing = Timing(train_ms=1)
    private.run_round()
    assert caught(private.audit(full=False)) == {(Check.SELECTION.label, 2)}
