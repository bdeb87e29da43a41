"""Integer arithmetic for whatever is judged or paid, so that every machine agrees."""

from collections.abc import Sequence

# Ratios, and floats that go into a report, are whole millionths.
ONE = 1_000_000
# Stands for any figure that is larger, or not finite. It is still exact in JSON.
CEILING = 10**15


def to_millionths(value: float) -> int:
    return round(value * ONE) if abs(value) * ONE < CEILING else CEILING


def percentile(values: Sequence[int], percent: int) -> int:
    """One of the values: the lower one, where the percentile falls between two."""
    return sorted(values)[(len(values) - 1) * percent // 100]


def median(values: Sequence[int]) -> int:
    return percentile(values, 50)


def spread_about(values: Sequence[int], centre: int) -> int:
    """The median absolute deviation, scaled to about a standard deviation."""
    return median([abs(value - centre) for value in values]) * 3 // 2


def middle_two_thirds(values: Sequence[int]) -> list[int]:
    """The two thirds that are nearest the median."""
    first = median(values)
    nearest = sorted(values, key=lambda value: (abs(value - first), value))
    return nearest[: (2 * len(values) + 2) // 3]


def apportion(total: int, claims: Sequence[int]) -> list[int]:
    """Shares of `total` in proportion to the claims, adding up exactly.

    The units left by rounding down go to the largest remainders, earlier ones first.
    """
    whole = sum(claims)
    shares = [total * claim // whole for claim in claims]
    by_remainder = sorted(range(len(claims)), key=lambda at: -(total * claims[at] % whole))
    for at in by_remainder[: total - sum(shares)]:
        shares[at] += 1
    return shares
