"""From noise to epsilon and back. Noise is given as a multiple of what it has to hide."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache

import numpy as np

# Opacus's accountant gives an upper bound, which is about this share too high.
_SLACK = 0.005
_LEAST_NOISE = 0.15
_ORDERS = 1 + np.geomspace(0.002, 256, 60)


def gaussian_epsilon(noise: float, releases: int, delta: float) -> float:
    """Exact, by Balle and Wang's formula. Gaussian releases add up to a single one."""
    if not releases:
        return 0.0
    shift = math.sqrt(releases) / noise
    return _least(lambda epsilon: _gaussian_delta(shift, epsilon) <= delta)


def gaussian_noise(epsilon: float, releases: int, delta: float) -> float:
    """The least noise with which that many releases cost `epsilon`."""
    return math.sqrt(releases) * _least(lambda noise: _gaussian_delta(1 / noise, epsilon) <= delta)


@lru_cache(maxsize=1024)
def sampled_epsilon(noise: float, rate: float, steps: int, delta: float, near: float) -> float:
    """Of DP-SGD, by Opacus's privacy loss distributions. `near` is the size of epsilon that is
    expected, and sets the precision."""
    if rate == 1 or not steps:
        return gaussian_epsilon(noise, steps, delta)
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = [(noise, rate, steps)]
    # The floor keeps its grid to a few million points, for a long task with a tiny epsilon.
    error = max(near * _SLACK, 5e-6 * math.sqrt(steps))
    with warnings.catch_warnings():
        # It warns about its working steps, and raises if their result is off.
        warnings.filterwarnings("ignore", module="opacus.accountants")
        return max(float(accountant.get_epsilon(delta, eps_error=error)), error)


@lru_cache(maxsize=256)
def sampled_noise(epsilon: float, rate: float, steps: int, delta: float) -> float:
    """Noise with which DP-SGD costs at most `epsilon`, and within about 1% of it."""
    if rate == 1:
        return gaussian_noise(epsilon, steps, delta)
    from scipy.optimize import brentq

    def excess(noise: float) -> float:
        return math.log(sampled_epsilon(noise, rate, steps, delta, epsilon) / epsilon)

    # The central limit theorem gives too little noise, but a start that keeps the grids small.
    shift = 1 / gaussian_noise(epsilon, 1, delta)
    low = high = 1 / math.sqrt(math.log1p((shift / rate) ** 2 / steps))
    while excess(high) > 0:
        low, high = high, 1.25 * high
    while excess(low) <= 0:
        # Where an example is less likely to be sampled than delta, any noise would do.
        if low < _LEAST_NOISE:
            return low
        low, high = low / 1.25, low
    noise = float(brentq(excess, low, high, rtol=1e-3))
    while excess(noise) > 0:
        noise *= 1.002
    return noise


def group_epsilon(noise: float, rate: float, steps: int, delta: float, group: int) -> float:
    """An upper bound for DP-SGD where `group` examples all change, by Rényi divergence.

    At worst, those of them that a step samples pull one way before, and the other way after.
    """
    from scipy.special import logsumexp
    from scipy.stats import binom

    unsampled = gaussian_epsilon(noise / (2 * group), steps, delta)
    if rate == 1 or group > 100:
        return unsampled
    pulls = np.arange(group + 1)[:, None] / noise
    chances = binom.logpmf(np.arange(group + 1), group, rate)[:, None]
    bounds = [unsampled]
    for order in _ORDERS:
        reach = 2 * order * group / noise + 10
        if reach > 500:
            break
        points, width = np.linspace(-reach, reach, int(40 * reach), retstep=True)
        after = logsumexp(chances - (points - pulls) ** 2 / 2, axis=0)
        moment = logsumexp(order * after + (1 - order) * after[::-1])
        moment += math.log(width / math.sqrt(2 * math.pi))
        bounds.append(
            (steps * moment - math.log(delta * order)) / (order - 1) + math.log1p(-1 / order)
        )
    return float(min(bounds))


def _gaussian_delta(shift: float, epsilon: float) -> float:
    from scipy.special import log_ndtr

    above = log_ndtr(shift / 2 - epsilon / shift)
    return math.exp(above) - math.exp(epsilon + log_ndtr(-shift / 2 - epsilon / shift))


def _least(suffices: Callable[[float], bool]) -> float:
    """By bisection, erring on the side that suffices."""
    low, high = 1e-9, 1e12
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
