"""From noise to epsilon and back. Noise is given as a multiple of what it has to hide."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Opacus's accountant gives an upper bound, which is about this share too high.
_SLACK = 0.005
_LEAST_NOISE = 0.15
_ORDERS = 1 + np.geomspace(0.002, 1024, 80)
# Bounds on the work of accounting for a group: its size, and a grid's reach in deviations.
_LARGEST_GROUP, _REACH = 100_000, 500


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
    """An upper bound for DP-SGD where `group` examples all change, by Rényi divergence."""
    unsampled = gaussian_epsilon(noise / (2 * group), steps, delta)
    if rate == 1 or group > _LARGEST_GROUP:
        return unsampled
    orders, moments = _group_moments(noise, rate, group)
    bounds = (steps * moments - np.log(delta * orders)) / (orders - 1) + np.log1p(-1 / orders)
    return max(float(bounds.min(initial=unsampled)), 0)


@lru_cache(maxsize=256)
def group_noise(epsilon: float, rate: float, steps: int, delta: float, group: int) -> float:
    """Noise with which `group_epsilon` is at most `epsilon`, and within about 1% of it."""
    unsampled = 2.001 * group * gaussian_noise(epsilon, steps, delta)
    return _least(
        lambda noise: group_epsilon(noise, rate, steps, delta, group) <= epsilon,
        between=(rate * unsampled / 2, unsampled),
        halvings=12,
    )


@lru_cache(maxsize=256)
def _group_moments(
    noise: float, rate: float, group: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Orders, and the logarithm of one step's moment at each.

    At worst, those of the group that a step samples pull one way before, and the other way after.
    """
    from scipy.special import logsumexp
    from scipy.stats import binom

    # Large counts are rounded up to the next of these, which can only overstate the loss.
    counts = np.unique(np.ceil(group * 0.98 ** np.arange(50 * math.log(2 * group)))).astype(int)
    each = binom.logpmf(np.arange(group + 1), group, rate)
    chances = np.logaddexp.reduceat(each, np.r_[0, 1, counts[:-1] + 1])
    pulls = np.r_[0, counts] / noise

    orders = _ORDERS[2 * _ORDERS * pulls[-1] <= _REACH]
    reach = 2 * orders.max(initial=0) * pulls[-1] + 10
    points, width = np.linspace(-reach, reach, int(20 * reach), retstep=True)
    after = logsumexp(chances[:, None] - (points - pulls[:, None]) ** 2 / 2, axis=0)
    moments = logsumexp(orders[:, None] * (after - after[::-1]) + after[::-1], axis=1)
    return orders, moments + math.log(width / math.sqrt(2 * math.pi))


def _gaussian_delta(shift: float, epsilon: float) -> float:
    from scipy.special import log_ndtr

    above = log_ndtr(shift / 2 - epsilon / shift)
    return math.exp(above) - math.exp(epsilon + log_ndtr(-shift / 2 - epsilon / shift))


def _least(
    suffices: Callable[[float], bool],
    between: tuple[float, float] = (1e-9, 1e12),
    halvings: int = 60,
) -> float:
    """By bisection, erring on the side that suffices."""
    low, high = between
    for _ in range(halvings):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
