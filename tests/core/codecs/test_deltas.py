import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.codecs.deltas import FORMAT, apply_delta, make_delta
from fedsense.errors import BadInputError
from fedsense.wire.model import Model


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 255)), min_size=1))
def test_any_file_is_rebuilt_from_any_other_as_long(pairs):
    old, new = (bytes(each) for each in zip(*pairs, strict=True))
    assert apply_delta(old, make_delta(old, new)) == new


def test_a_round_takes_under_half_of_its_model():
    weights, step = np.random.default_rng(0).normal(size=(2, 300_000)).astype(np.float32)
    old, new = (Model.from_floats({"weights": it}) for it in (weights, weights + step / 1000))
    delta = make_delta(old.content, new.content)
    assert len(delta) < len(new.content) / 2
    assert apply_delta(old.content, delta) == new.content


@pytest.mark.parametrize(
    "delta",
    [b"", FORMAT, FORMAT + b"junk", *(FORMAT + zstandard.compress(bytes(n)) for n in (8, 10**7))],
    ids=["empty", "cut", "junk", "short", "swollen"],
)
def test_a_delta_that_is_damaged_or_of_another_length_is_refused(delta):
    with pytest.raises(BadInputError):
        apply_delta(bytes(100), delta)
