from dataclasses import replace

import numpy as np
import pytest

from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.privacy.accounting import gaussian_epsilon
from fedsense.privacy.central import Calibration
from fedsense.privacy.clipping_bound import in_units
from fedsense.privacy.dp_aggregator import DPAggregator
from fedsense.privacy.terms import cautions
from fedsense.rules.aggregation import Term
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.task.draft import draft_task
from tests.core.tasks import (
    address,
    bare_methods,
    contributions,
    readings,
    run_on,
    settings,
    update,
)

CENTRAL = {"mode": "central", "epsilon": 8}


def central(size, rounds=20, **privacy):
    return bare_methods(size, rounds=rounds, privacy=CENTRAL | privacy)


def test_the_public_record_is_the_same_whatever_the_updates_hold():
    usual = [update([5, -3], 4), update([1, 2], 9), update([7, 7])]
    odd = [update([0, 0]), update([32767, -32767], 15), update([1, 1], 200)]
    (one, _), (other, after) = (run_on(central(2), contributions(each)) for each in (usual, odd))
    assert one == other
    assert np.abs(after.model.floats["weights"]).max() < 20
    assert len({verdict.pay for verdict in one.verdicts}) == 1


def test_an_update_that_is_out_of_range_adds_nothing_to_the_sum():
    wild, usual = update([30_000, 30_000], 200), update([5, -3], 4)
    blank = replace(update([0, 0]), salt=wild.salt)
    one, other = (run_on(central(2), contributions([it, usual]))[1].model for it in (wild, blank))
    assert one.cid == other.cid


def test_a_round_in_which_nobody_claims_a_row_is_void():
    assert run_on(central(2), contributions([update([1, 2])] * 3, [0] * 3))[0].void


def test_no_update_moves_the_sum_by_more_than_the_bound():
    rng, bound = np.random.default_rng(0), in_units(0.3)
    aggregator = central(50, clip=0.3).aggregator
    for exponent in range(16):
        given = update(rng.integers(-32767, 32768, 50), exponent)
        moved = aggregator.clipped_sum([given]).sections["weights"] / 2**22
        whole = np.linalg.norm(given.floats()["weights"]) * 2**22
        assert np.linalg.norm(moved) <= bound
        assert np.linalg.norm(moved) == pytest.approx(min(whole, bound), rel=1e-3)


def test_the_model_carries_the_noise_for_any_other_readings_in_ones_place():
    methods, crowd = central(40_000, clip=0.01), 10
    blank = [update(np.zeros(40_000)) for _ in range(crowd)]
    step = run_on(methods, contributions(blank))[1].model.floats["weights"]
    noise = float(step.std()) * crowd / (2 * 0.01)
    assert gaussian_epsilon(noise, 20, 1e-6) == pytest.approx(8, rel=0.03)

    again = run_on(methods, contributions(blank))[1].model.floats["weights"]
    resalted = [update(np.zeros(40_000)), *blank[1:]]
    other = run_on(methods, contributions(resalted))[1].model.floats["weights"]
    assert np.array_equal(step, again)
    assert abs(np.corrcoef(step, other)[0, 1]) < 0.05


def test_the_count_and_the_sum_together_cost_epsilon():
    calibration = Calibration(central(2, clipping="adaptive").settings)
    together = ((2 / calibration.sum_noise) ** 2 + calibration.count_noise**-2) ** -0.5
    assert gaussian_epsilon(together, 20, 1e-6) == pytest.approx(8)


def test_an_adaptive_bound_finds_the_median_by_a_noisy_count():
    methods, state, counts = central(1, 25, clipping="adaptive", clip_rate=0.5), None, set()
    lengths = np.linspace(0.05, 0.15, 300)
    for _ in range(25):
        given = [update([in_units(length) >> 6], 6) for length in lengths]
        decision, state = run_on(methods, contributions(given), state)
        counts.add(decision.verdicts[0].measurement.exact["within_bound"])
    assert state.public["clipping"]["bound"] / 2**22 == pytest.approx(0.1, rel=0.15)
    assert len({count for count in counts if count > 270}) > 2
    with pytest.raises(BadInputError, match="covers only 25 rounds"):
        run_on(methods, contributions(given), state)


def test_a_void_round_publishes_no_count():
    methods = bare_methods(1, min_updates=3, privacy=CENTRAL | {"clipping": "adaptive"})
    for _ in range(5):
        decision, _ = run_on(methods, contributions([update([1]), update([2])]))
        assert decision.void
        assert decision.verdicts[0].measurement.exact == {"within_bound": 0}


@pytest.mark.parametrize(("is_open", "relied_on"), [(False, 4), (True, 1)])
def test_the_coordinator_makes_up_what_noise_before_aggregation_lacks(is_open, relied_on):
    privacy = CENTRAL | {"upload_epsilon": 40, "clip": 0.01}
    task = settings(privacy=privacy, open=is_open, model={"hidden": [2000]}, train={"steps": 1})
    draft, calibration = draft_task(task, readings(1000), seed=1), Calibration(task)
    learners = [Learner(draft.definition, readings(at), address(at)) for at in range(6)]
    uploads = [learner.update(draft.model, 1) for learner in learners]
    own = uploads[0].floats()["weights"].std() / 0.01
    assert gaussian_epsilon(own / 2, 20, 1e-6) == pytest.approx(40, rel=0.05)
    assert learners[0].rows == 1

    aggregator = DPAggregator(FedAvg(), calibration, in_units(0.01))
    plain = aggregator.clipped_sum(uploads).sections["weights"]
    noisy = aggregator.sum([Term(upload, {}) for upload in uploads]).sections["weights"]
    mean = np.mean([upload.floats()["weights"] for upload in uploads], axis=0)
    assert np.allclose(plain / 2**44, mean, atol=1e-6)
    added = (noisy - plain).std() / 2**44 * 6 / 0.01
    assert added**2 + relied_on * own**2 == pytest.approx(calibration.sum_noise**2, rel=0.06)


def test_training_that_diverges_still_sends_an_update():
    train = {"optimizer": "sgd", "lr": 10, "steps": 30}
    draft = draft_task(settings(privacy=CENTRAL, train=train), readings(1000), seed=1)
    wild = readings(0)
    wild.readings[:] = np.nan
    sent = Learner(draft.definition, wild, address(0)).update(draft.model, 1)
    assert not sent.sections["weights"].values.any()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"defence": {"name": "default"}}, "default defence publishes what it measures"),
        ({"payout": {"name": "shapley"}}, "shapley payout publishes what it measures"),
        ({"payout": {"energy_cap": 1}}, "energy allowance"),
        ({"train": {"epochs": 2}}, "needs train.steps"),
        ({"privacy": CENTRAL | {"secure_aggregation": True}}, "needs each person's own updates"),
        ({"privacy": CENTRAL | {"upload_epsilon": 1}}, "at least epsilon"),
        ({"privacy": CENTRAL | {"upload_epsilon": 8, "clip": 10}}, "more noise on an upload"),
    ],
)
def test_whatever_would_leak_is_refused(changes, reason):
    with pytest.raises(BadInputError, match=reason):
        draft_task(settings(**{"privacy": CENTRAL} | changes), readings(1000), seed=1)


def test_the_operator_is_told_the_crowd_that_it_takes():
    task = settings(privacy=CENTRAL)
    calibration = Calibration(task)
    crowd = calibration.crowd(10_000)
    assert calibration.noise_to_signal(10_000, crowd) == pytest.approx(1, rel=0.01)
    assert f"about {crowd:,}" in " ".join(cautions(task, 10_000))
