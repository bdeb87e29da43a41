import numpy as np
import pytest

from fedsense.rules.aggregation import SHARE_BITS, Term, step
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.aggregation.trimmed_mean import MiddleMean
from fedsense.rules.integers import apportion
from fedsense.wire.model import Model
from tests.core.tasks import update

HALF = 1 << SHARE_BITS - 1


@pytest.fixture(scope="module")
def terms():
    """Long enough for several blocks and threads, with the largest exponent among them."""
    rng = np.random.default_rng(0)
    shares = apportion(1 << SHARE_BITS, range(1, 13))
    return [
        Term(update(rng.integers(-(2**15), 2**15, 140_001), power), {"weights": share << power})
        for power, share in enumerate(shares, 4)
    ]


def values(terms):
    return np.stack([term.update.sections["weights"].values for term in terms], dtype=np.int64)


def test_the_sum_is_that_of_integer_arithmetic(terms):
    expected = np.array([term.weights["weights"] for term in terms]) @ values(terms)
    assert np.array_equal(FedAvg().sum(terms).sections["weights"], expected)


def test_merged_partial_sums_equal_the_whole(terms):
    merged = FedAvg().sum(terms[7:]) + FedAvg().sum(terms[:1]) + FedAvg().sum(terms[1:7])
    assert np.array_equal(merged.sections["weights"], FedAvg().sum(terms).sections["weights"])


def test_each_section_has_its_own_weight_and_halves_are_not_lost():
    term = Term(update([1, -3], buffers=[5]), {"weights": HALF, "buffers": 2 * HALF})
    base = Model({"weights": np.array([10, 10], np.int32), "buffers": np.array([1], np.int32)})
    part = FedAvg().sum([term])
    assert step(base, part).sections["weights"].tolist() == [10, 8]
    assert step(base, part + part).sections["weights"].tolist() == [11, 7]
    assert step(base, part).sections["buffers"].tolist() == [6]


def test_a_step_stops_at_the_bounds_and_never_wraps():
    base = Model({"weights": np.array([2**31 - 1, -(2**31)], np.int32)})
    total = FedAvg().sum([Term(update([5, -5]), {"weights": 2 * HALF})])
    assert step(base, total).content == base.content


def test_the_median_is_numpys_across_blocks_and_exponents(terms):
    expected = np.median(values(terms) << np.arange(4, 16)[:, None], axis=0) * 2**SHARE_BITS
    assert np.array_equal(MiddleMean(50).sum(terms).sections["weights"], expected)


def test_the_trimmed_mean_of_the_largest_round_does_not_overflow():
    extreme = Term(update([32_767, -32_768], exponent=15), {"weights": 1})
    total = MiddleMean(0).sum([extreme] * 5000).sections["weights"]
    assert total.tolist() == [32_767 << 37, -32_768 << 37]
