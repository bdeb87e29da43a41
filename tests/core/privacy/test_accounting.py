import math

import numpy as np
import pytest
from scipy import stats

from fedsense.privacy.accounting import (
    gaussian_epsilon,
    gaussian_noise,
    group_epsilon,
    sampled_epsilon,
    sampled_noise,
)
from fedsense.privacy.local import Plan, noisy_count, windows_per_reading
from fedsense.privacy.noise import Noise
from tests.core.tasks import settings

# Noise, sampling rate, steps, and epsilon at delta 1e-6 by Google's dp-accounting 0.7.0
# (PLDAccountant), which shares no code with Opacus.
INDEPENDENT = [
    (0.5220629005214258, 128 / 28000, 1000, 7.7499),
    (0.9835313543139774, 128 / 28000, 1000, 0.97497),
    (2.291298271057972, 0.5, 40, 7.7998),
    (2.9706094818553455, 1, 20, 7.8402),
]


@pytest.mark.parametrize(("noise", "rate", "steps", "expected"), INDEPENDENT)
def test_epsilon_agrees_with_an_independent_accountant(noise, rate, steps, expected):
    found = sampled_epsilon(noise, rate, steps, 1e-6, expected)
    assert expected * 0.9999 <= found <= expected * 1.01


def test_the_gaussian_formula_is_the_divergence_that_it_claims():
    noise = gaussian_noise(2.0, 9, 1e-5)
    points, width = np.linspace(-12, 12, 200_001, retstep=True)
    excess = stats.norm.pdf(points, 3 / noise) - math.exp(2) * stats.norm.pdf(points)
    assert excess.clip(0).sum() * width == pytest.approx(1e-5, rel=1e-4)
    assert gaussian_epsilon(noise, 9, 1e-5) == pytest.approx(2)


def test_a_plan_spends_its_epsilon_by_the_last_round_and_no_sooner():
    plan = Plan(settings(privacy={"mode": "local", "epsilon": 2}, rounds=4), rows=500)
    spent = [plan.epsilon(updates) for updates in range(1, 6)]
    assert spent == sorted(set(spent))
    assert 1.96 < spent[3] <= 2 < spent[4]


def test_an_example_that_is_hardly_ever_sampled_still_gets_noise():
    assert sampled_noise(8, 1e-4, 1, 1e-3) > 0.1


def test_a_reading_is_protected_less_the_more_windows_hold_it():
    data = {"features": ["a"], "target": "a", "window": 10}
    assert windows_per_reading(settings(kind="forecast", data=data).data) == 14
    apart = data | {"stride": 11, "max_gap": 0}
    assert windows_per_reading(settings(kind="forecast", data=apart).data) == 1
    one, many = (group_epsilon(1.0, 0.01, 100, 1e-6, group) for group in (1, 14))
    assert sampled_epsilon(1.0, 0.01, 100, 1e-6, 1) < one < many / 5


def test_the_count_of_examples_is_noisy():
    task = settings(privacy={"mode": "local", "epsilon": 1})
    errors = np.array([noisy_count(task, 600) - 600 for _ in range(2000)])
    # Laplace noise for a fiftieth of epsilon.
    assert 42 < np.abs(errors).mean() < 58


def test_noise_is_gaussian_and_repeats_only_under_one_key():
    key = bytes(range(32))
    values = Noise(key).gaussian(50_000, 3)
    assert stats.kstest(values, "norm", (0, 3)).pvalue > 0.01
    assert np.array_equal(values, Noise(key).gaussian(50_000, 3))
    assert not np.array_equal(Noise().gaussian(4, 1), Noise().gaussian(4, 1))


def test_batches_are_poisson_samples():
    noise = Noise(bytes(32))
    sizes = [len(noise.sample(1000, 0.1)) for _ in range(2000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((100, 90), rel=0.1)
