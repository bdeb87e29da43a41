import math

import numpy as np
import pytest
from scipy import stats

from fedsense.data.grid import TimeGrid
from fedsense.privacy.accounting import (
    gaussian_epsilon,
    gaussian_noise,
    group_epsilon,
    group_noise,
    sampled_epsilon,
    sampled_noise,
)
from fedsense.privacy.local import Plan, noisy_count, windows_holding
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
    assert windows_holding(settings(kind="forecast", data=data).data) == 14
    apart = data | {"stride": 11, "max_gap": 0}
    assert windows_holding(settings(kind="forecast", data=apart).data) == 1
    one, many = (group_epsilon(1.0, 0.01, 100, 1e-6, group) for group in (1, 14))
    assert sampled_epsilon(1.0, 0.01, 100, 1e-6, 1) < one < many / 5


@pytest.mark.parametrize(("group", "rate"), [(1, 0.05), (14, 0.005), (1500, 0.005)])
def test_a_groups_epsilon_is_above_the_exact_one_and_not_by_much(group, rate):
    steps, noise = 400, group_noise(4, rate, 400, 1e-6, group)
    assert 3.9 < group_epsilon(noise, rate, steps, 1e-6, group) <= 4

    # The privacy loss of a step, on a fine grid, is composed by Fourier transform.
    points, counts = np.linspace(-12, 12, 20_001), np.arange(min(group, 60) + 1)
    after = stats.binom.pmf(counts, group, rate) @ stats.norm.pdf(points, counts[:, None] / noise)
    losses = np.fft.fftfreq(2**18, 1 / 64)
    places = np.rint(np.log(after / after[::-1]) / losses[1]).astype(int) % len(losses)
    step = np.bincount(places, after / after.sum(), len(losses))
    total = np.fft.irfft(np.fft.rfft(step) ** steps)
    looser, tighter = (total @ -np.expm1(np.minimum(each - losses, 0)) for each in (4, 3.4))
    assert looser < 1e-6 < tighter


@pytest.mark.parametrize(("run", "stride"), [(1, 1), (1, 4), (24, 1), (24, 5)])
def test_a_run_of_readings_changes_no_more_windows_than_are_accounted_for(run, stride):
    given = {"features": ["a"], "target": "a", "window": 10, "horizon": 2, "stride": stride}
    data, changed = settings(kind="forecast", data=given).data, []
    for start in range(30, 30 + stride):
        found = []
        for value in (0, 1):
            values = np.zeros(120, np.float32)
            values[start : start + run] = value
            target = values.copy()
            values[start + run : start + run + data.max_gap] = np.nan
            advance = np.arange(120).clip(max=1)
            cut = TimeGrid(data, {}, (), advance, [values], target).examples(with_targets=True)
            found.append(np.c_[cut.inputs()[..., 0], cut.targets])
        changed.append((found[0] != found[1]).any(axis=1).sum())
    assert max(changed) == windows_holding(data, run)


def test_an_operator_can_protect_a_reading_or_a_day():
    data = {"features": ["a"], "target": "a", "window": 10, "time": "t", "step": "1h"}
    window, reading, day = (
        Plan(settings(kind="forecast", data=data, privacy={"mode": "local", "unit": unit}), 5000)
        for unit in ("window", "reading", "day")
    )
    assert window.readings_epsilon(20, 1) > 100
    assert 7.7 < reading.readings_epsilon(20, 1) < reading.epsilon(20) <= 8
    assert 7.7 < day.readings_epsilon(20, 24) < day.epsilon(20) <= 8
    assert day.readings_epsilon(20, 1) < 3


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
